package shunt

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shunt/shunt/internal/cluster"
	"github.com/shunt/shunt/internal/instruct"
)

func refuses(topic string, err error) func(*Message) error {
	return func(msg *Message) error { return map[string]error{topic: err}[msg.Topic] }
}

// tooLargeWith refuses the records whose values contain word.
func tooLargeWith(word string) func(*Message) error {
	return func(msg *Message) error {
		return map[bool]error{true: errTooLarge}[bytes.Contains(msg.Value, []byte(word))]
	}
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
				k.Refuse(tooLargeWith("big"))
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

func TestAMessageThatIsSkippedBehindOneThatCannotBeParkedStaysSkipped(t *testing.T) {
	bubble(t, func(t *testing.T) {
		w := newWard("a:0")
		k := newKafka(t).Start(NewTopic("orders", w.Handle, WithOrdering(ByKey), WithRetry(parks(Forever, time.Hour)), WithDLQ("dlq"))).Listen()
		k.Refuse(tooLargeWith("a:0"))
		k.Produce("orders", "a:0", "a:1", "a:2")
		require.NoError(t, k.Skip(t.Context(), order(1)))
		k.Rebalance(func() { w.Set("a:0", nil) })
		require.Equal(t, []string{"a:0", "a:2"}, w.Handled(""))
		require.EqualValues(t, 3, k.Marked("orders", 0))
	})
}

func TestASkipEndsEveryDeliveryThatACrashHasLeft(t *testing.T) {
	inEachOrder(t, func(t *testing.T, orders func(HandlerFunc, ...RetryStep) *Topic) {
		for _, copyIs := range []string{"parked again", "fetched", "fetched, and the partition moves", "not fetched"} {
			w := newWard("a:1")
			k := newKafka(t, WithBufferLimit(map[bool]int64{true: 1, false: 1 << 20}[copyIs == "not fetched"])).Start(orders(w.Handle, parks(Forever, time.Hour))).Listen()
			k.Produce("orders", slices.Concat([]string{"a:0"}, numbered(30, 1), []string{"a:1"})...)
			k.Die()
			k.Revive(func() { require.NoError(t, k.setPaused("orders", copyIs != "parked again")) })
			calls := len(w.Times("a:1"))
			require.NoError(t, k.Skip(t.Context(), order(31)), copyIs)
			if strings.HasSuffix(copyIs, "moves") {
				k.Rebalance()
			}
			require.NoError(t, k.Resume("orders"))
			k.Produce("orders", "a:2")
			synctest.Sleep(time.Minute)
			require.Len(t, w.Times("a:1"), calls, copyIs)
			require.Contains(t, w.Handled(""), "a:2", copyIs)
			require.Equal(t, []string{"a:1"}, k.Values("dlq"), copyIs)
			require.Equal(t, PartitionStatus{}, k.PartitionStatus("orders", 0), copyIs)
			k.Stop()
		}
	})
}

func TestASkipThatWaitsOutALastAttemptReturnsOnceThatIsStored(t *testing.T) {
	bubble(t, func(t *testing.T) {
		calls := spyOn(func(_ context.Context, msg *Message) error {
			if string(msg.Value) == "b:parks" && msg.Retry == nil {
				return errBoom
			}
			time.Sleep(time.Minute)
			return Permanent(errBoom)
		})
		k := newKafka(t).Start(NewTopic("orders", calls.Handle, WithRetry(parks(Forever, time.Second)), WithDLQ("dlq"))).Listen()
		k.Produce("orders", "a:0")
		require.NoError(t, k.Skip(t.Context(), order(0)))
		k.Die()
		k.Revive()
		k.Produce("orders", "b:parks")
		synctest.Sleep(10 * time.Second)
		require.Equal(t, []string{"a:0", "b:parks", "b:parks"}, calls.Values())
		k.Refuse(refuses("parked", errDown))
		require.ErrorContains(t, k.Skip(t.Context(), order(1)), "cannot tell")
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

// An impatientCluster gives up as soon as an owner has made its offer.
type impatientCluster struct {
	fakeCluster
	giveUp func()
}

func (c impatientCluster) Load(group string, partitions []cluster.Partition) (map[cluster.Partition]cluster.Stored, error) {
	stored, err := c.fakeCluster.Load(group, partitions)
	if strings.Contains(stored[cluster.Partition{Topic: "orders"}].Metadata, "offered") {
		c.giveUp()
	}
	return stored, err
}

func TestAnOfferThatIsNotConfirmedDoesNothing(t *testing.T) {
	bubble(t, func(t *testing.T) {
		calls := spyOn(fails)
		k := newKafka(t).Start(NewTopic("orders", calls.Handle, WithRetry(steady(Forever, time.Minute)), WithDLQ("dlq"))).Listen()
		k.Produce("orders", "a:0")
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		err := k.skipOn(ctx, order(0), func(context.Context) (instruct.Cluster, error) { return impatientCluster{fakeCluster{k}, cancel}, nil })
		require.ErrorIs(t, err, context.Canceled)
		synctest.Sleep(time.Minute)
		require.Empty(t, k.Values("dlq"))
		require.Equal(t, seconds(0, 60), calls.Times(""))
	})
}
