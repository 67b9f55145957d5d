package group

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/cluster"
)

// A connection is the client that sarama's group works through. It talks to the coordinator apart
// from everything else, so that polls delay no heartbeat or commit, and so that only the
// coordinator gets the long timeout that a join needs.
type connection struct {
	*cluster.Client
	coordination *cluster.Client
	refreshes    *sync.WaitGroup // that their callers stopped waiting for
}

// connect returns a connection that is cut when ctx ends.
func connect(ctx context.Context, brokers []string, cfg *sarama.Config) (connection, error) {
	data, err := cluster.Open(ctx, brokers, cfg)
	if err != nil {
		return connection{}, err
	}
	patient := *cfg
	patient.Metadata.RefreshFrequency = 0
	// A join is answered only when the slowest member has let go of its partitions.
	patient.Net.ReadTimeout = max(cfg.Net.ReadTimeout, cfg.Consumer.Group.Rebalance.Timeout+5*time.Second)
	coordination, err := cluster.Open(ctx, brokers, &patient)
	if err != nil {
		return connection{}, errors.Join(err, data.Close())
	}
	return connection{data, coordination, new(sync.WaitGroup)}, nil
}

func (c connection) Coordinator(group string) (*sarama.Broker, error) {
	return c.coordination.Coordinator(group)
}

func (c connection) RefreshCoordinator(group string) error {
	return c.coordination.RefreshCoordinator(group)
}

// RefreshMetadata overlooks partitions that have no leader. sarama would not join the group, or
// follow any new leader of their topics, until they had one; their own claims wait for that.
func (c connection) RefreshMetadata(topics ...string) error {
	err := c.Client.RefreshMetadata(topics...)
	if errors.Is(err, sarama.ErrLeaderNotAvailable) && !cluster.Denied(err) && !errors.Is(err, sarama.ErrUnknownTopicOrPartition) {
		return nil
	}
	return err
}

// leaderWait is how long a claim waits for news of its leader. The end of the claim cannot interrupt that.
const leaderWait = 250 * time.Millisecond

// PartitionNotReadable is what such a claim polls. sarama would answer from old metadata.
func (c connection) PartitionNotReadable(topic string, partition int32) bool {
	if c.Client.PartitionNotReadable(topic, partition) {
		waiting, done := context.WithTimeout(context.Background(), leaderWait)
		c.refreshes.Go(func() {
			defer done()
			_ = c.RefreshMetadata(topic)
		})
		<-waiting.Done()
	}
	return c.Client.PartitionNotReadable(topic, partition)
}

func (c connection) Close() error {
	defer c.refreshes.Wait()
	return errors.Join(c.coordination.Close(), c.Client.Close())
}

// errSilent is the cause of a membership that the member gave up.
var errSilent = errors.New("the group's coordinator has not answered for a whole session timeout")

// watchCoordinator returns errSilent once the member must assume that it was evicted, or nil when
// ctx ends. sarama would wait out several read timeouts, with handlers running beside the new owners.
func (m *Member) watchCoordinator(ctx context.Context, c connection) error {
	group := m.Config.Consumer.Group
	silent := func() bool { return c.coordination.Silence() > group.Session.Timeout }
	ticker := time.NewTicker(group.Heartbeat.Interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			if silent() && !m.rebalancing(ctx) && silent() {
				return errSilent
			}
		case <-ctx.Done():
			return nil
		}
	}
}

// rebalancing asks, on a new connection, whether the coordinator is silent because it holds the member's join.
func (m *Member) rebalancing(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, max(m.Config.Consumer.Group.Session.Timeout/2, 2*time.Second))
	defer cancel()
	client, err := cluster.Open(ctx, m.Brokers, m.Config)
	if err != nil {
		return false
	}
	defer client.Close()
	admin, err := client.Admin()
	if err != nil {
		return false
	}
	groups, err := admin.DescribeConsumerGroups([]string{m.Group})
	return err == nil && len(groups) == 1 && (groups[0].State == "PreparingRebalance" || groups[0].State == "CompletingRebalance")
}
