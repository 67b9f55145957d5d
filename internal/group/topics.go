package group

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/cluster"
)

// errReappeared ends the life of a topic that has no ID, and was missing. It may be the same topic.
var errReappeared = errors.New("the topic was missing and is back")

// A topicWatch knows the subscribed topics as the coordinator last described them.
// Offsets mean something in one life of a topic only, and a fetch or a commit does not say which.
type topicWatch struct {
	*chore[struct{}]
	log *slog.Logger

	mu     sync.Mutex
	topics map[string]topicState
}

// A topicState is what is known of one topic.
type topicState struct {
	life    context.Context // ends with cluster.ErrRecreated or errReappeared; nil until the topic has been seen
	end     context.CancelCauseFunc
	id      sarama.Uuid // zero before Kafka 2.8
	former  sarama.Uuid // of the life before, which a broker that lags may still report
	leaders []int32     // by partition; -1 for none
	err     error       // why the topic cannot be used now
}

func newTopicWatch(admin *cluster.Client, group string, names []string, log *slog.Logger) *topicWatch {
	w := &topicWatch{log: log, topics: map[string]topicState{}}
	w.chore = newChore(func() (none struct{}, err error) {
		found, err := admin.CoordinatorsView(group, names)
		if err != nil {
			return none, err
		}
		for _, name := range names {
			w.update(name, found[name])
		}
		return none, nil
	})
	w.rest = 25 * time.Millisecond // a thousand partitions that retry would leave it no pause
	return w
}

func (w *topicWatch) get(name string) topicState {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.topics[name]
}

// update takes what a broker says of a topic, which is nil if it does not exist. Only the chore calls it.
func (w *topicWatch) update(name string, now *sarama.TopicMetadata) {
	t := w.get(name)
	switch {
	case now == nil:
		if !t.missing() {
			w.log.Warn("topic does not exist; its partitions wait for it", "topic", name)
		}
		t.err = cluster.MissingError{name}
	case now.Err != sarama.ErrNoError:
		t.err = fmt.Errorf("topic %q: %w", name, now.Err)
	case now.Uuid == t.former && now.Uuid != sarama.Uuid{}:
		return
	default:
		t = t.seen(now)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.topics[name] = t
}

// seen returns the state of a topic that exists, and ends its last life if this is another.
func (t topicState) seen(now *sarama.TopicMetadata) topicState {
	switch identified := t.id != (sarama.Uuid{}) && now.Uuid != (sarama.Uuid{}); {
	case identified && t.id != now.Uuid:
		t.end(cluster.ErrRecreated)
		t.former = t.id
	case !identified && t.missing() && t.life != nil:
		t.end(errReappeared)
	}
	if t.life == nil || t.life.Err() != nil {
		t.life, t.end = context.WithCancelCause(context.Background())
	}
	t.id, t.err, t.leaders = now.Uuid, nil, make([]int32, len(now.Partitions))
	for _, p := range now.Partitions {
		if int(p.ID) < len(t.leaders) {
			t.leaders[p.ID] = p.Leader
		}
	}
	return t
}

func (t topicState) missing() bool { return errors.Is(t.err, sarama.ErrUnknownTopicOrPartition) }

// leader returns the broker that serves a partition, or why none does.
func (t topicState) leader(partition int32) (int32, error) {
	switch {
	case t.err != nil:
		return 0, t.err
	case int(partition) >= len(t.leaders):
		return 0, sarama.ErrUnknownTopicOrPartition
	case t.leaders[partition] < 0:
		return 0, sarama.ErrLeaderNotAvailable
	default:
		return t.leaders[partition], nil
	}
}

// refresh is for a fetch that is about to go on after a break, and ends the lives of topics that were
// created again meanwhile. It waits only briefly for the coordinator. A commit, which is what could
// lose records, waits in full.
func (w *topicWatch) refresh(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, _ = w.do(ctx)
}
