package cluster

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/IBM/sarama"
)

// outsider is not a member. Only a group without members takes its commits.
var outsider = Identity{Generation: sarama.GroupGenerationUndefined}

// Store makes commits for a group that has no members. Metadata that is refused for its size lowers MetadataLimit.
func (c *Client) Store(group string, commits map[Partition]Stored) error {
	return c.commitEach(group, outsider, slices.Collect(maps.Keys(commits)), func(p Partition) Stored { return commits[p] })
}

// MayStore returns the error that Store would for lack of a permission. It stores nothing, as it names a partition that cannot exist.
func (c *Client) MayStore(group, topic string) error {
	p := Partition{topic, math.MaxInt32}
	switch err := c.Store(group, map[Partition]Stored{p: {}}); {
	case errors.Is(err, sarama.ErrUnknownTopicOrPartition):
		return nil
	case errors.Is(ErrorFor(err, p), sarama.ErrGroupAuthorizationFailed):
		return fmt.Errorf("commit for group %q: %w", group, sarama.ErrGroupAuthorizationFailed)
	default:
		return err
	}
}

// OffsetRetention returns how long the coordinator of group keeps a commit that is not renewed, if it may read that setting.
func (c *Client) OffsetRetention(group string) (_ time.Duration, ok bool) {
	const setting = "offsets.retention.minutes"
	admin, adminErr := c.Admin()
	coordinator, err := c.Coordinator(group)
	if adminErr != nil || err != nil {
		return 0, false
	}
	broker := &sarama.ConfigResource{Type: sarama.BrokerResource, Name: strconv.Itoa(int(coordinator.ID())), ConfigNames: []string{setting}}
	results, err := admin.DescribeConfigs([]*sarama.ConfigResource{broker}, sarama.DescribeConfigsOptions{})
	if err != nil || len(results) != 1 {
		return 0, false
	}
	for _, entry := range results[0].Configs {
		if minutes, err := strconv.ParseInt(entry.Value, 10, 32); entry.Name == setting && err == nil && minutes > 0 {
			return time.Duration(min(minutes, 1<<24)) * time.Minute, true
		}
	}
	return 0, false
}
