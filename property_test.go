package shunt

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

var seedCount = flag.Int("seeds", 150, "how many random scenarios to run")

// A seed fixes the topics, the records and the disturbances, though not how goroutines interleave.
// The model judges every handler call, failure, publish and mark as it happens.
func TestRandomScenariosKeepEveryGuarantee(t *testing.T) {
	t.Parallel()
	for seed := range *seedCount {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			bubble(t, func(t *testing.T) { newScenario(t, uint64(seed)).play() })
		})
	}
}

type scenario struct {
	*model
	rand     *rand.Rand
	mains    []string
	consumed []place
	produced int
}

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func newScenario(t *testing.T, seed uint64) *scenario {
	r := rand.New(rand.NewPCG(seed, 0))
	s := &scenario{rand: r, model: newModel(t, rand.New(rand.NewPCG(seed, 1)))}
	s.workers = oneOf(r, 1, 2, 5, 20)
	s.k = newKafka(t, WithWorkers(s.workers), WithDrainTimeout(oneOf(r, 0, 0, 5*ms, time.Second)), WithBufferLimit(oneOf[int64](r, 1, 20<<10, 1<<30)))
	s.k.Sized("dlq", 2).OnMark = s.marked
	s.k.Refuse(s.publish)
	s.k.SetLatency(oneOf(r, 0, 3*ms, 150*ms, 2*publishGrace))

	s.mains = []string{"orders", "refunds"}[:1+r.IntN(2)]
	s.k.Start(mapped(s.mains, s.randomTopic)...)
	return s
}

func (s *scenario) randomTopic(name string) *Topic {
	r := s.rand
	plan := &topicPlan{
		ordering: oneOf(r, ByPartition, ByKey, Unordered), batch: oneOf(r, 1, 1, 2, 7), workers: oneOf(r, 1, 3, 100),
		prefetch: oneOf(r, 1, 4, 8192), attempts: []plannedAttempt{{topic: name, step: -1}},
	}
	s.consume(name, fakePartitions, plan)
	var steps []RetryStep
	for step := range r.IntN(5) {
		n, wait, topic := 1+r.IntN(2), oneOf(r, ms, 30*ms, 2*time.Second), ""
		if r.IntN(2) == 0 {
			steps = append(steps, steady(n, wait))
		} else {
			topic = fmt.Sprintf("%s.retry%d", name, step)
			steps = append(steps, RetryTopic(topic, wait, n))
			s.consume(topic, oneOf[int32](r, 1, 2, 5), plan)
		}
		for i := range n {
			plan.attempts = append(plan.attempts, plannedAttempt{topic, step, i + 1, wait})
		}
	}

	opts := []TopicOption{
		WithRetry(steps...), WithOrdering(plan.ordering), WithTopicWorkers(plan.workers), WithPrefetch(plan.prefetch), WithOnFailure(s.failed),
	}
	if plan.dlq = oneOf(r, "", "dlq", "dlq"); plan.dlq != "" {
		opts = append(opts, WithDLQ(plan.dlq))
	}
	if plan.batch == 1 {
		return NewTopic(name, s.handleOne, opts...)
	}
	return NewBatchTopic(name, s.handle, append(opts, WithBatch(plan.batch, oneOf(r, 0, 10*ms)))...)
}

func (s *scenario) consume(topic string, partitions int32, plan *topicPlan) {
	s.plans[topic] = plan
	s.k.Sized(topic, partitions)
	for partition := range partitions {
		s.consumed = append(s.consumed, place{topic, partition})
	}
}

func (s *scenario) play() {
	for range 12 {
		s.produce()
		synctest.Sleep(oneOf(s.rand, 0, 2*ms, 25*ms, 400*ms))
		s.disturb()
	}
	if s.rand.IntN(4) == 0 {
		return // the shutdown finds work under way
	}
	for deadline := time.Now().Add(time.Hour); !s.settled(); synctest.Sleep(time.Second) {
		require.True(s.t, time.Now().Before(deadline), "some partition never reached its end")
	}
}

func (s *scenario) produce() {
	r := s.rand
	for range r.IntN(8) {
		s.produced++
		msg := Message{Topic: oneOf(r, s.mains...), Partition: oneOf[int32](r, 0, 0, 0, 1, 2), Value: []byte(strconv.Itoa(s.produced))}
		msg.Key = oneOf(r, nil, []byte{}, []byte("a"), []byte("a"), []byte("b"), []byte("c"))
		if log := s.k.Records(msg.Topic, msg.Partition); len(log) > 0 {
			msg.Offset = log[len(log)-1].Offset + oneOf[int64](r, 1, 1, 2, 50)
		}
		s.k.Append(msg)
	}
}

func (s *scenario) disturb() {
	switch r := s.rand; r.IntN(13) {
	case 0:
		s.k.Rebalance(func() { s.released(s.consumed...) })
	case 1, 2:
		at := oneOf(r, s.consumed[0], oneOf(r, s.consumed...))
		s.k.Revoke(at.topic, at.partition)
		s.released(at)
		s.k.Assign(at.topic, at.partition)
	case 4, 5:
		s.k.Die()
		s.k.Revive(func() { s.forget(s.consumed...) })
	case 6:
		at := s.consumed[0]
		s.k.Revoke(at.topic, at.partition)
		s.damaged(at, s.k.Damage(at.topic, at.partition, s.damageSections))
		s.forget(at)
		s.k.Assign(at.topic, at.partition)
	case 3:
		topic := oneOf(r, s.mains...)
		require.NoError(s.t, s.k.Pause(topic))
		synctest.Sleep(50 * ms)
		require.NoError(s.t, s.k.Resume(topic))
	}
}

// damageSections replaces a few characters after the list of drops.
func (s *scenario) damageSections(metadata string) string {
	list, sections, _ := strings.Cut(metadata, ";")
	r := rand.New(rand.NewPCG(s.rand.Uint64(), 0)) // how often it is asked depends on the metadata
	from := r.IntN(len(sections) + 1)
	if before, _, ok := strings.Cut(sections, "finished="); ok && r.IntN(4) > 0 {
		from = len(before+"finished=") + r.IntN(2)
		return list + ";" + sections[:from] + oneOf(r, "W", "i", "g", "3") + sections[from+1:]
	}
	return list + ";" + sections[:from] + oneOf(r, "", "A", "_", ";", "zz") + sections[min(from+r.IntN(3), len(sections)):]
}

func (s *scenario) settled() bool {
	for _, at := range s.consumed {
		if log := s.k.Records(at.topic, at.partition); len(log) > 0 && s.k.Marked(at.topic, at.partition) != log[len(log)-1].Offset+1 {
			return false
		}
	}
	return true
}
