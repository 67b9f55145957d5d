package shunt

import (
	"bytes"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shunt/shunt/internal/cluster"
)

func refuses(topic string, err error) func(*Message) error {
	return func(msg *Message) error { return map[string]error{topic: err}[msg.Topic] }
}

func TestASkipCostsTheRestOfItsBatchNeitherAnAttemptNorItsWait(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		attempts int
		err      error
	}{"few attempts": {2, errBoom}, "RetryAfter": {Forever, RetryAfter(errBoom, time.Hour)}} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				calls := spyOn(returns(c.err))
				k := newKafka(t).Start(NewBatchTopic("orders", oneByOne(calls.Handle), WithBatch(10, time.Second), WithRetry(steady(c.attempts, time.Hour)))).Listen()
				k.Produce("orders", numbered(10, 10)...)
				require.NoError(t, k.Skip(t.Context(), order(0)))
				require.NoError(t, k.Skip(t.Context(), order(7)))
				require.Len(t, calls.All(), 10)
				synctest.Sleep(time.Hour)
				require.Len(t, calls.All(), 18)
			})
		})
	}
}

func TestASkipThatCouldNotBeStoredIsNotBegun(t *testing.T) {
	bubble(t, func(t *testing.T) {
		w := newWard("a:0")
		k := newKafka(t).Start(NewTopic("orders", w.Handle, WithRetry(parks(Forever, time.Hour)), WithDLQ("dlq"))).Listen()
		k.Produce("orders", "a:0", "a:1")
		k.Refuse(refuses("parked", errDown))
		require.ErrorContains(t, k.Skip(t.Context(), order(0)), "its parking topic takes no writes: database is down")
		require.Empty(t, k.Values("dlq"))
		require.Empty(t, w.Handled(""))

		k.Refuse(func(*Message) error { // it fails between the probe and the tombstone
			if len(k.Values("dlq")) > 0 {
				return errDown
			}
			return nil
		})
		require.ErrorContains(t, k.Skip(t.Context(), order(0)), "cannot tell whether the message is skipped")
	})
}

func TestSkipGetsPastAMessageThatNoTopicTakes(t *testing.T) {
	t.Parallel()
	for name, err := range map[string]error{"that waits": errBoom, "that is given up on": Permanent(errBoom)} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				w := newWard("a:big")
				k := newKafka(t).Start(NewTopic("orders", w.Handle, WithRetry(parks(Forever, time.Second)), WithDLQ("dlq"))).Listen()
				k.Refuse(func(msg *Message) error {
					return map[bool]error{true: errTooLarge}[bytes.Contains(msg.Value, []byte("big"))]
				})
				k.Produce("orders", "a:big", "a:1")
				w.Set("a:big", err)
				synctest.Sleep(time.Minute)
				require.Equal(t, "orders/0/0", k.HeldOrigin("orders", 0))
				require.NoError(t, k.Skip(t.Context(), order(0)))
				synctest.Sleep(time.Minute)
				require.Equal(t, []string{"a:1"}, w.Handled(""))
				require.Equal(t, PartitionStatus{Drops: 1}, k.PartitionStatus("orders", 0))
				require.EqualValues(t, 2, k.Marked("orders", 0))
			})
		})
	}
}

func TestTheMainTopicDoesNotBringASkippedParkedMessageBack(t *testing.T) {
	t.Parallel()
	start := func(t *testing.T, w *ward) *fakeKafka {
		return newKafka(t).Start(NewTopic("orders", w.Handle, WithOrdering(ByKey), WithRetry(parks(Forever, time.Hour)), WithDLQ("dlq"))).Listen()
	}
	finish := func(t *testing.T, k *fakeKafka, w *ward) {
		w.Set("a:0", nil)
		synctest.Sleep(2 * time.Hour)
		require.Equal(t, []string{"a:0", "a:2"}, w.Handled(""))
		require.EqualValues(t, 3, k.Marked("orders", 0))
	}
	t.Run("that was behind one which the parking topic refuses", func(t *testing.T) {
		bubble(t, func(t *testing.T) {
			w := newWard("a:0")
			k := start(t, w)
			k.Refuse(func(msg *Message) error {
				return map[bool]error{true: errTooLarge}[bytes.Contains(msg.Value, []byte("a:0"))]
			})
			k.Produce("orders", "a:0", "a:1", "a:2")
			require.NoError(t, k.Skip(t.Context(), order(1)))
			k.Rebalance(func() { k.Refuse(nil) })
			finish(t, k, w)
		})
	})
	t.Run("that was parked before a crash", func(t *testing.T) {
		bubble(t, func(t *testing.T) {
			w := newWard("a:0")
			k := start(t, w)
			k.Produce("orders", "a:0", "a:1", "a:2")
			k.Die()
			k.Revive(func() { require.NoError(t, k.Pause("orders")) })
			require.NoError(t, k.Skip(t.Context(), order(1)))
			require.NoError(t, k.Resume("orders"))
			finish(t, k, w)
		})
	})
}

func TestASlowDeadLetterHoldsNeitherThePartitionNorAShutdown(t *testing.T) {
	bubble(t, func(t *testing.T) {
		w := newWard("a")
		k := newKafka(t).Start(NewTopic("orders", w.Handle, WithOrdering(ByKey), WithRetry(steady(Forever, time.Hour)), WithDLQ("dlq"))).Listen()
		k.Produce("orders", "a:0")
		k.SetLatency(time.Minute)
		result := k.SkipAside(t.Context(), order(0))
		synctest.Sleep(time.Second)
		k.Produce("orders", "b:1")
		synctest.Sleep(6 * time.Second)
		require.Equal(t, []string{"b:1"}, w.Handled(""))
		require.ErrorContains(t, <-result, "the message waits on, and may have a dead letter too")
		synctest.Sleep(time.Minute)
		require.Zero(t, k.Marked("orders", 0), "the acknowledgment comes after the error")

		result = k.SkipAside(t.Context(), order(0))
		synctest.Sleep(time.Second)
		k.Rebalance()
		require.ErrorContains(t, <-result, "the message waits on, and may have a dead letter too")
	})
}

func TestNeitherASlowHandlerNorALeftRequestKeepsARouterListening(t *testing.T) {
	bubble(t, func(t *testing.T) {
		k := newKafka(t).Start(NewTopic("orders", takes(3*time.Second))).Listen()
		left := cluster.Stored{Metadata: fmt.Sprintf(`[{"id":1,"retry":"orders","at":%d}]`, time.Now().Unix())}
		require.NoError(t, fakeCluster{k}.Store(fakeGroup+".shunt-replay.~requests", map[cluster.Partition]cluster.Stored{{Topic: "orders"}: left}))
		k.Produce("orders", numbered(200, 1)...)
		synctest.Sleep(2 * time.Minute)
		require.Positive(t, k.Loads.Swap(0), "until it knows what is usual")
		synctest.Sleep(time.Hour)
		require.Zero(t, k.Loads.Load())
	})
}
