package shunt

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

var isDown = returns(fmt.Errorf("charge: %w", Unavailable(errDown, time.Second)))

// distinct returns the instants at which something began, as all of a batch's messages begin at one.
func distinct(times []time.Duration) []time.Duration { return slices.Compact(times) }

func TestAnOutageIsProbedOncePerWaitAndUsesNoAttempt(t *testing.T) {
	inEachMode(t, func(t *testing.T, m mode) {
		calls, recovered := spyOn(during(5500*ms, isDown)), spyOn(succeeds)
		handler := func(ctx context.Context, msg *Message) error {
			if err := calls.Handle(ctx, msg); err != nil {
				return err
			}
			return recovered.Handle(ctx, msg)
		}
		k := newKafka(t).Sized("retry", 2).Start(m.Topic("orders", handler, WithRetry(RetryTopic("retry", 0, 1)), WithDLQ("dlq")), m.Topic("refunds", succeeds))
		values := numbered(200, 5)
		k.Produce("orders", values[0])
		k.Produce("orders", values[1:]...)
		k.ProduceTo("retry", 1, "hop")
		k.Produce("refunds", "refund")
		synctest.Sleep(5500 * ms)

		require.Equal(t, seconds(0, 1, 2, 3, 4, 5), distinct(calls.Times("")))
		require.LessOrEqual(t, len(calls.All()), 6*max(1, m.batch))
		require.EqualValues(t, 1, k.Marked("refunds", 0), "other topics go on")
		status := k.PartitionStatus("orders", 0)
		require.Equal(t, HoldUnavailable, status.Held)
		require.Equal(t, "charge: database is down", status.Error)

		synctest.Sleep(500 * ms)
		require.ElementsMatch(t, append(values, "hop"), recovered.Values())
		require.Empty(t, k.Records("retry", 0))
		require.Empty(t, k.Records("dlq", 0))
		require.Empty(t, k.PartitionStatus("orders", 0).Held)
		if m.ordering != Unordered {
			last := map[string]int64{}
			for _, msg := range recovered.Messages() {
				require.LessOrEqual(t, last[string(msg.Key)], msg.Offset)
				last[string(msg.Key)] = msg.Offset
			}
		}
	})
}

func TestProbesRunOneAtATimeAndPartitionsTakeTurns(t *testing.T) {
	inEachMode(t, func(t *testing.T, m mode) {
		calls := spyOn(deaf(3*time.Second, Unavailable(errDown, time.Second)))
		k := newKafka(t).Start(m.Topic("orders", calls.Handle))
		k.Produce("orders", "p0")
		synctest.Sleep(3 * time.Second)
		k.ProduceTo("orders", 1, "p1")
		k.ProduceTo("orders", 2, "p2")
		synctest.Sleep(20 * time.Second)
		require.Equal(t, []string{"p0", "p1", "p2", "p0", "p1", "p2"}, calls.Values())
		require.Equal(t, seconds(0, 4, 8, 12, 16, 20), calls.Times(""))
	})
}

func TestProbesAreAtLeast10msApart(t *testing.T) {
	bubble(t, func(t *testing.T) {
		calls := spyOn(returns(Unavailable(errDown, -time.Second)))
		newKafka(t).Start(NewTopic("orders", calls.Handle)).Produce("orders", "order")
		synctest.Sleep(25 * ms)
		require.Equal(t, []time.Duration{0, 10 * ms, 20 * ms}, calls.Times(""))
	})
}

func TestAnyOtherResultOfAProbeEndsAnOutage(t *testing.T) {
	inEachMode(t, func(t *testing.T, m mode) {
		down := during(ms, isDown)
		handler := func(ctx context.Context, msg *Message) error {
			if err := down(ctx, msg); err != nil {
				return err
			}
			return errBoom
		}
		k := newKafka(t).Start(m.Topic("orders", handler, WithRetry(), WithDLQ("dlq")))
		k.Produce("orders", numbered(20, 5)...)
		synctest.Sleep(time.Second)
		require.Equal(t, slices.Repeat([]string{"1"}, 20), mapped(k.Records("dlq", 0), func(m *Message) string { return headersOf(m)["x-shunt-attempts"] }))
	})
}

func TestASuccessThatBeganBeforeAnOutageDoesNotEndIt(t *testing.T) {
	inEachMode(t, func(t *testing.T, m mode) {
		calls := spyOn(func(ctx context.Context, msg *Message) error {
			if msg.Partition == 0 {
				return isDown(ctx, msg)
			}
			return takes(100*ms)(ctx, msg)
		})
		k := newKafka(t).Start(m.Topic("orders", calls.Handle))
		k.ProduceTo("orders", 1, "early")
		k.Produce("orders", "down")
		k.ProduceTo("orders", 1, "late")
		synctest.Sleep(time.Second)
		require.Equal(t, seconds(1), calls.Times("late"))
	})
}

func TestAMessageThatStaysUnavailableWaitsAlone(t *testing.T) {
	inEachMode(t, func(t *testing.T, m mode) {
		calls := spyOn(when("poison", isDown))
		k := newKafka(t).Start(m.Topic("orders", calls.Handle))
		k.Produce("orders", "a:poison")
		var neighbors int32
		if m.ordering == ByPartition {
			neighbors = 1
		}
		k.ProduceTo("orders", neighbors, "b:first")
		synctest.Sleep(1250 * ms)
		// The pauses are both shorter and longer than the wait.
		for i, pause := range seconds(.5, .5, 1, 4, .5) {
			synctest.Sleep(pause)
			k.ProduceTo("orders", neighbors, "b:good")
			require.Len(t, calls.Times("good"), i+1)
		}
		require.Equal(t, seconds(0, 1, 2, 3, 4, 5, 6, 7), calls.Times("poison"))
		require.Equal(t, HoldUnavailable, k.PartitionStatus("orders", 0).Held)
		require.Zero(t, k.Marked("orders", 0))
	})
}

func TestAnOutageGoesOnWhenItsProbeIsRevoked(t *testing.T) {
	inEachMode(t, func(t *testing.T, m mode) {
		down := during(ms, isDown)
		k := newKafka(t).Start(m.Topic("orders", when("revoked", func(ctx context.Context, msg *Message) error {
			if err := down(ctx, msg); err != nil {
				return err
			}
			return hangs(ctx, msg)
		})))
		k.Produce("orders", "revoked")
		synctest.Sleep(time.Minute)
		k.ProduceTo("orders", 1, "waits")
		require.Zero(t, k.Marked("orders", 1))
		k.Revoke("orders", 0)
		synctest.Sleep(time.Second)
		require.EqualValues(t, 1, k.Marked("orders", 1))
	})
}

func TestAnOutageWithNothingLeftToProbeHoldsNoPartition(t *testing.T) {
	bubble(t, func(t *testing.T) {
		k := newKafka(t).Start(NewTopic("orders", isDown))
		k.Produce("orders", "order")
		k.Revoke("orders", 0)
		synctest.Sleep(time.Minute)
		require.Zero(t, k.PartitionStatus("orders", 1))
	})
}
