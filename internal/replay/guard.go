package replay

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/cluster"
)

// trustPerTask is how long a guard trusts an answer, for each of its topic's tasks. An answer lists
// every partition, so asking on behalf of each would grow with the square of their number.
const trustPerTask = 100 * time.Microsecond

// A guard notices that a topic was created anew during a run. The offsets of its tasks would then
// name other records, and their progress would pass for the new topic's.
type guard struct {
	topic string
	id    sarama.Uuid
	trust time.Duration
	until atomic.Pointer[time.Time]
}

// check returns cluster.ErrRecreated if the topic is no longer the one that was planned for.
func (g *guard) check(client Cluster) error {
	now := time.Now()
	if until := g.until.Load(); until != nil && now.Before(*until) {
		return nil
	}
	id, err := client.TopicID(g.topic)
	if err != nil {
		return err
	}
	if id != g.id {
		return fmt.Errorf("topic %q: %w", g.topic, cluster.ErrRecreated)
	}
	g.until.Store(new(now.Add(g.trust)))
	return nil
}
