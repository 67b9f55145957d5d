package shunt

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shunt/shunt/internal/offsets"
)

// An operator skips and retries at random, in chains that never give up by themselves.
func TestRandomInstructionsKeepEveryGuarantee(t *testing.T) {
	t.Parallel()
	for seed := range *seedCount {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			bubble(t, func(t *testing.T) { newOperator(t, uint64(seed)).play() })
		})
	}
}

type operator struct {
	t       *testing.T
	k       *fakeKafka
	rand    *rand.Rand
	ordered bool // each key's successes ascend
	moves   bool // partitions change hands
	calls   sync.WaitGroup

	mu      sync.Mutex
	dice    *rand.Rand
	healed  bool
	handled map[int64]bool
	skipped map[int64]bool
	last    map[string]int64 // by key, the offset that has succeeded last
}

func newOperator(t *testing.T, seed uint64) *operator {
	r := rand.New(rand.NewPCG(seed, 4))
	o := &operator{
		t: t, rand: r, dice: rand.New(rand.NewPCG(seed, 5)), moves: r.IntN(2) == 0,
		handled: map[int64]bool{}, skipped: map[int64]bool{}, last: map[string]int64{},
	}
	wait, ordering, batch := oneOf(r, 50*ms, 2*time.Second, time.Minute), oneOf(r, ByPartition, ByKey, ByKey, Unordered), oneOf(r, 1, 1, 4)
	kind := r.IntN(3)
	last := []RetryStep{steady(Forever, wait), parks(Forever, wait), RetryTopic("retry", wait, 1000)}[kind]
	o.ordered = kind < 2 && ordering != Unordered
	o.k = newKafka(t, WithWorkers(oneOf(r, 1, 20)), WithDrainTimeout(oneOf(r, 0, time.Second)), WithBufferLimit(oneOf[int64](r, 1, 40<<10, 1<<30)))
	o.k.OnMark = o.marked
	o.k.SetLatency(oneOf(r, 0, 3*ms, 150*ms))
	t.Logf("ordering %d, batches of %d, chain %d, wait %s, moves: %t", ordering, batch, kind, wait, o.moves)
	o.k.Start(NewBatchTopic("orders", inOrder(o.handle), WithBatch(batch, oneOf(r, 0, 10*ms)), WithOrdering(ordering), WithPrefetch(oneOf(r, 1, 4, 8192)),
		WithRetry(steady(1, oneOf(r, 20*ms, time.Second)), last), WithDLQ("dlq"))).Listen()
	return o
}

func (o *operator) play() {
	var n int64
	for range 20 {
		for range 1 + o.rand.IntN(4) {
			o.k.Produce("orders", fmt.Sprintf("%c:%d", oneOf(o.rand, 'a', 'a', 'b', 'c'), n))
			n++
		}
		for range o.rand.IntN(4) {
			o.skip(oneOf(o.rand, o.rand.Int64N(n), min(n-1, o.k.look("orders", 0).mark.Offset)))
		}
		synctest.Sleep(oneOf(o.rand, 0, 30*ms, 550*ms, 3*time.Second))
		switch choice := o.rand.IntN(8); {
		case choice == 0:
			o.calls.Go(func() { _ = o.k.retryNowOn(o.t.Context(), "orders", o.k.dialFake) })
		case choice == 1:
			o.k.Compact("parked")
		case choice == 2 && o.moves:
			o.k.Rebalance()
		}
	}
	o.calls.Wait()
	o.mu.Lock()
	o.healed = true
	o.mu.Unlock()
	for deadline := time.Now().Add(time.Hour); !o.settled(n); synctest.Sleep(5 * time.Second) {
		require.True(o.t, time.Now().Before(deadline), "some message never settled")
	}
	o.k.Stop()
	require.Zero(o.t, o.k.Compact("parked"))
	for offset := range n {
		require.NotEqual(o.t, o.skipped[offset], o.handled[offset], "offset %d is skipped and handled, or neither", offset)
		require.Equal(o.t, o.skipped[offset], o.isIn("dlq", offset), "offset %d", offset)
	}
	require.Len(o.t, o.k.Values("dlq"), len(o.skipped))
}

func (o *operator) skip(offset int64) {
	ctx, cancel := context.WithTimeout(o.t.Context(), oneOf(o.rand, 300*ms, 600*ms, time.Minute))
	o.calls.Go(func() {
		defer cancel()
		if o.k.skipOn(ctx, order(offset), o.k.dialFake) == nil {
			o.mu.Lock()
			defer o.mu.Unlock()
			assert.False(o.t, o.skipped[offset], "offset %d is skipped twice", offset)
			o.skipped[offset] = true
		}
	})
}

func (o *operator) handle(ctx context.Context, msg *Message) error {
	offset := msg.Origin().Offset
	o.mu.Lock()
	assert.False(o.t, o.skipped[offset], "offset %d runs after it was skipped", offset)
	work, fails := oneOf(o.dice, 0, 0, 20*ms, 300*ms), !o.healed && !o.handled[offset] && o.dice.IntN(4) > 0
	o.mu.Unlock()
	if _ = takes(work)(ctx, msg); fails {
		return errBoom
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	assert.True(o.t, !o.ordered || o.handled[offset] || o.last[string(msg.Key)] <= offset, "offset %d succeeds after a later one of its key", offset)
	o.handled[offset], o.last[string(msg.Key)] = true, offset
	return nil
}

func (o *operator) isIn(topic string, offset int64) bool {
	return slices.ContainsFunc(o.k.Records(topic, 0), func(msg *Message) bool {
		return string(msg.Header("x-shunt-original-offset")) == fmt.Sprint(offset)
	})
}

// marked checks that an inline chain's mark passes only what is handled or dead-lettered.
func (o *operator) marked(at place, mark offsets.Commit) {
	if at != (place{"orders", 0}) || mark.Parking.Topic != "" {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, offset := range listed(offsets.Span(0, mark.Offset).Union(mark.Finished.All()).From(o.k.look("orders", 0).mark.Offset)) {
		assert.True(o.t, o.handled[offset] || o.isIn("dlq", offset) || o.isIn("retry", offset), "offset %d is marked, and is nowhere", offset)
	}
}

func (o *operator) settled(n int64) bool {
	return o.k.Marked("orders", 0) == n && o.k.Marked("retry", 0) == o.k.look("retry", 0).end && o.k.look("orders", 0).mark.Parking.Messages == 0
}
