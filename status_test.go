package shunt

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestPauseHoldsATopicAndItsRetryTopicsUntilResume(t *testing.T) {
	inEachMode(t, func(t *testing.T, m mode) {
		calls, k := spyOn(succeeds), newKafka(t)
		k.Register(m.Topic("orders", calls.Handle, WithRetry(RetryTopic("retry", 0, 1))), m.Topic("refunds", succeeds))
		require.NoError(t, k.Pause("orders"))
		require.NoError(t, k.Pause("orders"))
		k.Start()
		for _, topic := range []string{"orders", "retry", "refunds"} {
			k.Produce(topic, topic)
		}
		k.Rebalance()
		synctest.Sleep(time.Hour)
		require.Empty(t, calls.All())
		require.EqualValues(t, 1, k.Marked("refunds", 0))
		require.Equal(t, []string{"orders"}, k.Status().Paused)
		require.Equal(t, PartitionStatus{Lag: 1, Waiting: 1, OldestAge: time.Hour, Held: HoldPaused}, k.PartitionStatus("orders", 0))

		require.NoError(t, k.Resume("orders"))
		synctest.Sleep(0)
		require.ElementsMatch(t, []string{"orders", "retry"}, calls.Values())
		require.Empty(t, k.Status().Paused)
	})
}

func TestPauseLetsRunningHandlersFinishAndStartsNoRetry(t *testing.T) {
	inEachMode(t, func(t *testing.T, m mode) {
		calls := spyOn(func(ctx context.Context, msg *Message) error {
			if msg.Partition == 1 {
				return errBoom
			}
			return takes(time.Second)(ctx, msg)
		})
		k := newKafka(t, WithWorkers(1)).Start(m.Topic("orders", calls.Handle))
		k.ProduceTo("orders", 1, "backs off")
		k.Produce("orders", "runs")
		k.Produce("orders", "waits")
		require.NoError(t, k.Pause("orders"))
		synctest.Sleep(time.Hour)
		require.Equal(t, []string{"backs off", "runs"}, calls.Values())
		require.EqualValues(t, 1, k.Marked("orders", 0))
	})
}

func TestPauseAndResumeNeedARegisteredTopic(t *testing.T) {
	t.Parallel()
	r := idleRouter(t).Register(chained("orders", "dlq", "retry"))
	for _, fn := range []func(string) error{r.Pause, r.Resume} {
		require.ErrorContains(t, fn("dlq"), `topic "dlq" is not registered`)
		require.ErrorContains(t, fn("retry"), `a retry topic of "orders"`)
	}
}

func TestStatusCountsWhatIsNotSettled(t *testing.T) {
	bubble(t, func(t *testing.T) {
		handler := func(ctx context.Context, msg *Message) error {
			if string(msg.Value) == "bad" {
				return errBoom
			}
			return when("slow", takes(time.Minute))(ctx, msg)
		}
		k := newKafka(t).Start(NewTopic("orders", handler, WithOrdering(ByKey), WithRetry()))
		require.Zero(t, k.PartitionStatus("orders", 0))
		k.Produce("orders", "bad", "a:slow", "b:slow", "a:behind", "c:done")
		synctest.Sleep(10 * time.Second)
		require.Equal(t, PartitionStatus{Lag: 3, Running: 2, Waiting: 1, OldestAge: 10 * time.Second, Drops: 1}, k.PartitionStatus("orders", 0))
		synctest.Sleep(time.Minute)
		require.Equal(t, PartitionStatus{Drops: 1}, k.PartitionStatus("orders", 0))
	})
}

func TestLagIncludesWhatIsNotFetched(t *testing.T) {
	bubble(t, func(t *testing.T) {
		k := newKafka(t, WithBufferLimit(1)).Start(NewTopic("orders", hangs))
		k.Produce("orders", numbered(500, 1)...)
		synctest.Sleep(time.Minute)
		require.Positive(t, k.Unfetched("orders", 0))
		require.EqualValues(t, 500, k.PartitionStatus("orders", 0).Lag)
	})
}

func TestRetriesThatAreNotDueAreNotLag(t *testing.T) {
	bubble(t, func(t *testing.T) {
		k := newKafka(t).Start(NewTopic("orders", hangs, WithRetry(RetryTopic("retry", time.Hour, 1))))
		k.Append(hopDue(time.Now().Add(time.Minute), "sooner"), hopDue(time.Now().Add(time.Hour), "later"))
		synctest.Sleep(time.Second)
		require.Equal(t, PartitionStatus{Waiting: 2, Held: HoldNotDue}, k.PartitionStatus("retry", 0))
		synctest.Sleep(time.Minute)
		require.Equal(t, PartitionStatus{Lag: 1, Running: 1, Waiting: 1, OldestAge: time.Second}, k.PartitionStatus("retry", 0))
	})
}

func TestStatusSaysWhyAPartitionIsHeld(t *testing.T) {
	inEachMode(t, func(t *testing.T, m mode) {
		k := newKafka(t).Start(m.Topic("orders", fails, WithRetry(steady(1, time.Second)), WithDLQ("dlq")))
		k.Refuse(refusing(errDown))
		k.Produce("orders", "order")
		require.Equal(t, PartitionStatus{Lag: 1, Waiting: 1, Held: HoldBackoff, Error: "boom"}, k.PartitionStatus("orders", 0))
		synctest.Sleep(2 * time.Second)
		require.Equal(t, PartitionStatus{Lag: 1, Waiting: 1, OldestAge: 2 * time.Second, Held: HoldPublishFailing, Error: errDown.Error()}, k.PartitionStatus("orders", 0))
		k.Refuse(nil)
		synctest.Sleep(time.Second)
		require.Zero(t, k.PartitionStatus("orders", 0))
	})
}

func TestAUsedUpPrefetchIsAHold(t *testing.T) {
	t.Parallel()
	for cause, fn := range map[string]HandlerFunc{"boom": fails, "": hangs} {
		synctest.Test(t, func(t *testing.T) {
			k := newKafka(t).Start(NewTopic("orders", when("first", fn), WithOrdering(ByKey), WithPrefetch(10), WithRetry(steady(Forever, time.Second))))
			k.Produce("orders", "a:first")
			k.Produce("orders", numbered(9, 9)...)
			synctest.Sleep(10500 * ms)
			require.NotEqual(t, HoldPrefetchFull, k.PartitionStatus("orders", 0).Held, "nothing waits for room")
			k.Produce("orders", "b:held")
			status := k.PartitionStatus("orders", 0)
			require.Equal(t, HoldPrefetchFull, status.Held)
			require.Equal(t, cause, status.Error)
		})
	}
}

func TestAFullWindowThatMovesIsNoHold(t *testing.T) {
	bubble(t, func(t *testing.T) {
		k := newKafka(t).Start(NewTopic("orders", takes(500*ms), WithOrdering(ByKey), WithPrefetch(10)))
		k.Produce("orders", numbered(500, 1)...)
		for range 100 {
			synctest.Sleep(777 * ms)
			require.Empty(t, k.PartitionStatus("orders", 0).Held)
		}
	})
}

func TestAHandlerThatHangsWithoutATimeoutHoldsItsPartitionAndThoseWithoutAWorker(t *testing.T) {
	bubble(t, func(t *testing.T) {
		k := newKafka(t, WithWorkers(1)).Start(NewTopic("orders", hangs), NewTopic("refunds", succeeds))
		synctest.Sleep(time.Hour)
		k.Produce("orders", "hangs")
		k.Produce("refunds", "starves")
		for _, want := range []Hold{"", HoldBusy} {
			synctest.Sleep(45 * time.Second)
			require.Equal(t, want, k.PartitionStatus("orders", 0).Held)
			require.Equal(t, want, k.PartitionStatus("refunds", 0).Held)
		}
	})
}

func TestOldestAgeCountsFromTheTimestampWhileAPublishFails(t *testing.T) {
	bubble(t, func(t *testing.T) {
		k := newKafka(t).Start(NewTopic("orders", fails, WithRetry(steady(1, time.Second)), WithDLQ("dlq")))
		k.Refuse(refusing(errDown))
		k.Append(Message{Topic: "orders", Timestamp: time.Now().Add(-time.Hour)})
		synctest.Sleep(0)
		require.Equal(t, time.Hour, k.PartitionStatus("orders", 0).OldestAge)
		synctest.Sleep(2 * time.Second)
		require.Equal(t, time.Hour+2*time.Second, k.PartitionStatus("orders", 0).OldestAge)
	})
}

func TestUnavailableOutranksBackingOff(t *testing.T) {
	bubble(t, func(t *testing.T) {
		handler := func(ctx context.Context, msg *Message) error {
			if msg.Offset == 0 {
				return isDown(ctx, msg)
			}
			return errBoom
		}
		k := newKafka(t).Start(NewTopic("orders", handler, WithOrdering(Unordered), WithRetry(steady(1, time.Hour))))
		k.Produce("orders", "poison")
		k.Produce("orders", numbered(20, 20)...)
		synctest.Sleep(2500 * ms)
		for range 20 {
			require.Equal(t, HoldUnavailable, k.PartitionStatus("orders", 0).Held)
		}
	})
}
