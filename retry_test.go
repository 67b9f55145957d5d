package shunt

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAChainAppliesItsStepsInOrder(t *testing.T) {
	inEachMode(t, func(t *testing.T, m mode) {
		calls := spyOn(fails)
		k := newKafka(t).Start(m.Topic("orders", calls.Handle, WithDLQ("dlq"),
			WithRetry(steady(2, time.Second), RetryTopic("a", 10*time.Second, 2), RetryTopic("b", 5*time.Minute, 1))))
		k.Produce("orders", "k:order")
		synctest.Sleep(time.Hour)

		require.Equal(t, []string{"orders", "orders", "orders", "a", "a", "b"}, calls.Topics())
		require.Equal(t, seconds(0, 1, 2, 12, 22, 322), calls.Times(""))
		require.Len(t, k.Records("dlq", 0), 1)
		require.Equal(t, "6", headersOf(k.Records("dlq", 0)[0])["x-shunt-attempts"])
		require.Equal(t, []int64{1, 2, 1}, []int64{k.Marked("orders", 0), k.Marked("a", 0), k.Marked("b", 0)})
	})
}

func TestAnInlineStepAfterARetryTopicRunsInItsLastDelivery(t *testing.T) {
	bubble(t, func(t *testing.T) {
		calls := spyOn(fails)
		k := newKafka(t).Start(NewTopic("orders", calls.Handle, WithRetry(RetryTopic("a", time.Minute, 2), steady(2, time.Second))))
		k.Produce("orders", "order")
		synctest.Sleep(time.Hour)

		where := mapped(calls.Messages(), func(m *Message) string { return fmt.Sprintf("%s@%d", m.Topic, m.Offset) })
		require.Equal(t, []string{"orders@0", "a@0", "a@1", "a@1", "a@1"}, where)
		require.Equal(t, []int64{1}, k.Drops("a", 0))
	})
}

func TestASuccessEndsTheChain(t *testing.T) {
	bubble(t, func(t *testing.T) {
		calls := spyOn(during(time.Second, fails))
		k := newKafka(t).Start(NewTopic("orders", calls.Handle, WithDLQ("dlq"), WithRetry(RetryTopic("a", time.Minute, 3))))
		k.Produce("orders", "order")
		synctest.Sleep(time.Hour)
		require.Equal(t, []string{"orders", "a"}, calls.Topics())
		require.Empty(t, k.Records("dlq", 0))
	})
}

func TestTheDefaultChainIsThreeJitteredRetries(t *testing.T) {
	bubble(t, func(t *testing.T) {
		calls := spyOn(fails)
		newKafka(t).Start(NewTopic("orders", calls.Handle)).Produce("orders", "order")
		synctest.Sleep(time.Hour)

		times := calls.Times("")
		require.Len(t, times, 4)
		require.NotEqual(t, seconds(0, 1, 3, 7), times)
		for i, want := range seconds(1, 2, 4) {
			require.InEpsilon(t, want, times[i+1]-times[i], 0.2)
		}
	})
}

func TestBackoffFieldsThatAreZeroTakeTheDefaults(t *testing.T) {
	t.Parallel()
	for cfg, want := range map[BackoffConfig][]time.Duration{
		{}:                     seconds(0, 1, 3, 7, 15, 31, 61),
		{Multiplier: 10}:       seconds(0, 1, 11, 41, 71, 101, 131),
		{Max: 3 * time.Second}: seconds(0, 1, 3, 6, 9, 12, 15),
		{Max: 500 * ms}:        seconds(0, .5, 1, 1.5, 2, 2.5, 3),
		{Initial: time.Minute}: seconds(0, 60, 120, 180, 240, 300, 360),
	} {
		t.Run(fmt.Sprint(cfg), func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				calls := spyOn(fails)
				newKafka(t).Start(NewTopic("orders", calls.Handle, WithRetry(InProcessWithBackoff(6, cfg)))).Produce("orders", "order")
				synctest.Sleep(time.Hour)
				require.Equal(t, want, calls.Times(""))
			})
		})
	}
}

func TestForeverNeverGivesUp(t *testing.T) {
	bubble(t, func(t *testing.T) {
		calls := spyOn(during(24*time.Hour, fails))
		k := newKafka(t).Start(NewTopic("orders", calls.Handle, WithDLQ("dlq"), WithRetry(InProcess(Forever))))
		k.Produce("orders", "order")
		synctest.Sleep(24*time.Hour + 30*time.Second)

		require.InEpsilon(t, 24*time.Hour/(30*time.Second), len(calls.All()), 0.1, "the wait stays near its maximum")
		require.Empty(t, k.Records("dlq", 0))
		require.EqualValues(t, 1, k.Marked("orders", 0))
	})
}

type nilError struct{ cause error }

func (e *nilError) Error() string { return e.cause.Error() }

func (e *nilError) Unwrap() error { return e.cause }

func TestAHandlerThatCrashesHasFailed(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		fn   HandlerFunc
		want string
	}{
		"panic":             {func(context.Context, *Message) error { panic("out of stock") }, "out of stock"},
		"panic with nil":    {func(context.Context, *Message) error { panic(error(nil)) }, "nil argument"},
		"goexit":            {func(context.Context, *Message) error { runtime.Goexit(); return nil }, "Goexit"},
		"nil pointer error": {returns((*nilError)(nil)), "nil pointer"},
	} {
		t.Run(name, func(t *testing.T) {
			inEachMode(t, func(t *testing.T, m mode) {
				calls := spyOn(when("bad", tc.fn))
				k := newKafka(t, WithWorkers(1)).Start(m.Topic("orders", calls.Handle, WithRetry(steady(1, time.Second)), WithDLQ("dlq")))
				k.Produce("orders", "k:bad")
				k.Produce("orders", "k:good")
				synctest.Sleep(time.Minute)

				require.ElementsMatch(t, []string{"k:bad", "k:bad", "k:good"}, calls.Values())
				require.Equal(t, []string{"k:bad"}, k.Values("dlq"))
				require.Contains(t, headersOf(k.Records("dlq", 0)[0])["x-shunt-error"], tc.want)
				require.EqualValues(t, 2, k.Marked("orders", 0))
			})
		})
	}
}

func explodes(context.Context, *Message) error { panic(errBoom) }

func TestAPanicsValueIsInTheErrorAndItsStackInTheLog(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var failures failureJournal
		k := newKafka(t).Start(NewTopic("orders", explodes, WithRetry(), failures.Option()))
		k.Produce("orders", "order")

		require.ErrorIs(t, failures.All()[0].Err, errBoom)
		require.NotContains(t, failures.All()[0].Err.Error(), "explodes")
		require.Contains(t, k.Log.Lines(`"stack"`)[0].Stack, "explodes")
	})
}

func hopDue(at time.Time, value string) Message {
	return Message{Topic: "retry", Value: []byte(value), Headers: headerList("x-shunt-not-before", stamp(at))}
}

func TestAShortenedDelayCostsWaitingHopsOneDelayHoweverManyTheyAre(t *testing.T) {
	bubble(t, func(t *testing.T) {
		calls, k := spyOn(succeeds), newKafka(t, WithBufferLimit(64<<10))
		k.Append(slices.Repeat([]Message{hopDue(time.Now().Add(time.Hour), "old")}, 3000)...)
		k.Start(NewTopic("orders", calls.Handle, WithRetry(RetryTopic("retry", 2*time.Second, 1))))
		synctest.Sleep(time.Second)
		require.Positive(t, k.Unfetched("retry", 0))
		k.Append(hopDue(time.Now().Add(2*time.Second), "new"))
		synctest.Sleep(time.Minute)
		require.Equal(t, slices.Repeat(seconds(2), 3000), calls.Times("old"))
		require.Equal(t, seconds(3), calls.Times("new"))
	})
}

func TestAHopRunsWhenItIsDue(t *testing.T) {
	inEachMode(t, func(t *testing.T, m mode) {
		calls, now := spyOn(succeeds), time.Now()
		k := newKafka(t).Start(m.Topic("orders", calls.Handle, WithRetry(RetryTopic("retry", time.Minute, 1))))
		k.Append(hopDue(time.Time{}.Add(time.Hour), "ancient"), hopDue(now.Add(-time.Second), "overdue"),
			hopDue(now.Add(1500*ms), "soon"), hopDue(now.Add(20*time.Second), "later"), hopDue(now.AddDate(7000, 0, 0), "bogus"))
		synctest.Sleep(time.Hour)
		require.Equal(t, seconds(0, 0, 1.5, 20, 60), calls.Times(""))
	})
}

func TestBogusDueTimesDoNotAddUp(t *testing.T) {
	bubble(t, func(t *testing.T) {
		calls := spyOn(succeeds)
		k := newKafka(t).Start(NewTopic("orders", calls.Handle, WithPrefetch(10), WithRetry(RetryTopic("retry", time.Minute, 1))))
		k.Append(slices.Repeat([]Message{hopDue(time.Now().AddDate(1, 0, 0), "hop")}, 1000)...)
		synctest.Sleep(time.Hour)
		require.Equal(t, slices.Repeat(seconds(60), 1000), calls.Times(""))
	})
}

func TestOnlyTheRestOfADelayIsWaitedAfterARebalance(t *testing.T) {
	bubble(t, func(t *testing.T) {
		calls := spyOn(fails)
		k := newKafka(t).Start(NewTopic("orders", calls.Handle, WithRetry(RetryTopic("retry", 5*time.Minute, 1))))
		k.Produce("orders", "order")
		synctest.Sleep(4 * time.Minute)
		k.Rebalance()
		synctest.Sleep(time.Hour)
		require.Equal(t, seconds(0, 300), calls.Times(""))
	})
}

func TestADelayHoldsUpOnlyItsOwnPartition(t *testing.T) {
	bubble(t, func(t *testing.T) {
		calls := spyOn(succeeds)
		k := newKafka(t, WithWorkers(1)).Sized("retry", 2).Start(NewTopic("orders", calls.Handle, WithRetry(RetryTopic("retry", time.Minute, 1))))
		k.Append(hopDue(time.Now().Add(time.Minute), "waits"))
		k.ProduceTo("retry", 1, "neighbor")
		k.Produce("orders", "main")
		require.Equal(t, []string{"neighbor", "main"}, calls.Values())
	})
}
