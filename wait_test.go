package shunt

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestRetryAfterUsesNoAttemptAndWaitsAsAsked(t *testing.T) {
	inEachMode(t, func(t *testing.T, m mode) {
		var failures journal[Failure]
		calls := spyOn(during(20*time.Second, returns(fmt.Errorf("charge: %w", RetryAfter(errBoom, 7*time.Second)))))
		k := newKafka(t).Start(m.Topic("orders", calls.Handle, WithRetry(), WithOnFailure(func(_ context.Context, f Failure) { failures.Add(f) })))
		k.Produce("orders", "k:order")
		require.Equal(t, HoldBackoff, k.PartitionStatus("orders", 0).Held)
		synctest.Sleep(time.Minute)

		require.Equal(t, seconds(0, 7, 14, 21), calls.Times(""))
		require.Empty(t, k.Drops("orders", 0))
		require.Len(t, failures.All(), 3)
		for _, f := range failures.All() {
			require.Equal(t, Failure{Message: f.Message, Err: f.Err, Next: NextInProcess, Wait: 7 * time.Second}, f)
		}
	})
}

func TestRetryAfterWaitsTenMillisecondsAtLeastAndGivesNilForNil(t *testing.T) {
	bubble(t, func(t *testing.T) {
		require.NoError(t, RetryAfter(nil, time.Hour))
		require.ErrorIs(t, RetryAfter(errBoom, 0), errBoom)
		calls := spyOn(during(15*ms, returns(RetryAfter(errBoom, -time.Hour))))
		newKafka(t).Start(NewTopic("orders", calls.Handle)).Produce("orders", "order")
		synctest.Sleep(time.Second)
		require.Equal(t, []time.Duration{0, 10 * ms, 20 * ms}, calls.Times(""))
	})
}

func TestRetryAfterHoldsUpOnlyWhatTheOrderingTiesToIt(t *testing.T) {
	inEachMode(t, func(t *testing.T, m mode) {
		calls := spyOn(during(500*ms, func(_ context.Context, msg *Message) error {
			return map[string]error{"a:slow": RetryAfter(errBoom, time.Hour), "b:soon": RetryAfter(errBoom, time.Minute), "c:blip": errBoom}[string(msg.Value)]
		}))
		k := newKafka(t).Start(m.Topic("orders", calls.Handle, WithRetry(steady(1, time.Second))))
		require.NoError(t, k.Pause("orders"))
		k.Produce("orders", "a:slow", "b:soon", "c:blip", "d:fine")
		require.NoError(t, k.Resume("orders"))
		synctest.Sleep(ms)
		k.Produce("orders", "a:next")
		synctest.Sleep(2 * time.Hour)

		last := func(word string) time.Duration { return slices.Max(calls.Times(word)) }
		want := map[Ordering][]time.Duration{
			ByPartition: seconds(3600, 3600, 3600, 3600), ByKey: seconds(3600, 60, 1, 3600), Unordered: seconds(3600, 60, 1, 0.001),
		}
		require.Equal(t, want[m.ordering], mapped([]string{"slow", "soon", "blip", "next"}, last))
	})
}

func TestMessagesThatFailBehindARetryAfterUseNoAttempt(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var handled journal[string]
		until := time.Now().Add(time.Minute)
		handler := func(_ context.Context, msgs []*Message) error {
			if time.Now().Before(until) {
				return BatchError{0: RetryAfter(errBoom, time.Second), 1: errors.New("behind the first")}
			}
			handled.Add(strings.Join(valuesOf(msgs), " "))
			return nil
		}
		k := newKafka(t).Start(NewBatchTopic("orders", handler, WithBatch(2, time.Hour), WithOrdering(ByKey), WithRetry()))
		k.Produce("orders", "a:1", "a:2")
		synctest.Sleep(time.Hour)
		require.Equal(t, []string{"a:1 a:2"}, handled.All())
	})
}

func TestOneThrottledTenantCostsTheOthersNothing(t *testing.T) {
	t.Parallel()
	healthyIn := func(t *testing.T, throttled error, steps ...RetryStep) time.Duration {
		calls := spyOn(func(ctx context.Context, msg *Message) error {
			if string(msg.Key) == "k0" && throttled != nil {
				return throttled
			}
			return takes(10*ms)(ctx, msg)
		})
		k := newKafka(t, WithWorkers(3)).Start(NewTopic("orders", calls.Handle, WithOrdering(ByKey), WithRetry(steps...), WithDLQ("dlq")))
		k.Produce("orders", numbered(800, 10)...)
		synctest.Sleep(time.Minute)
		healthy := slices.DeleteFunc(calls.All(), func(c spiedCall) bool { return string(c.msg.Key) == "k0" })
		require.Len(t, healthy, 720)
		return healthy[719].at
	}
	for name, steps := range map[string][]RetryStep{"in place": {InProcess(3)}, "parked": {parks(3, time.Second)}} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				require.LessOrEqual(t, healthyIn(t, RetryAfter(errBoom, 5*time.Second), steps...), healthyIn(t, nil, steps...))
			})
		})
	}
}

func TestRetryAfterCountsAsFailedInAReplay(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var later atomic.Bool
		k := newKafka(t).Start(NewTopic("orders", func(context.Context, *Message) error {
			if later.Load() {
				return RetryAfter(errBoom, time.Hour)
			}
			return errBoom
		}, WithRetry(), WithDLQ("dlq")))
		k.Produce("orders", "order")
		later.Store(true)
		res, err := k.Replay(t.Context(), "orders", ReplayOptions{})
		require.NoError(t, err)
		require.Equal(t, ReplayResult{Matched: 1, Failed: 1}, res)
	})
}

// hopDueIn returns a record for the topic "retry" that is due after wait.
func hopDueIn(value string, wait time.Duration) Message {
	msg := messagesOf("retry", 0, []string{value})[0]
	msg.Headers = headerList("x-shunt-not-before", stamp(time.Now().Add(wait)))
	return msg
}

func TestADueRetryWaitsOnlyBehindItsOwnKey(t *testing.T) {
	inEachMode(t, func(t *testing.T, m mode) {
		calls := spyOn(succeeds)
		k := newKafka(t).Start(m.Topic("orders", calls.Handle, WithRetry(RetryTopic("retry", time.Hour, 1))))
		k.Append(hopDueIn("a:first", time.Hour), hopDueIn("keyless", time.Hour), hopDueIn("b:minute", time.Minute),
			hopDueIn("a:second", 0), hopDueIn("c:now", 0), hopDueIn("lone", 0))
		synctest.Sleep(time.Second)

		want := seconds(3600, 3600, 60, 3600, 0, 0)
		status := PartitionStatus{Lag: 1, Waiting: 4, OldestAge: time.Second, Held: HoldNotDue} // one is due, and waits for its key
		if m.ordering == Unordered {
			want[3], status = 0, PartitionStatus{Waiting: 3, Held: HoldNotDue}
		}
		require.Equal(t, status, k.PartitionStatus("retry", 0))
		require.Zero(t, k.Marked("retry", 0))
		k.Rebalance()
		synctest.Sleep(2 * time.Hour)

		var got []time.Duration
		for _, word := range []string{"first", "keyless", "minute", "second", "now", "lone"} {
			got = append(got, calls.Times(word)...)
		}
		require.Equal(t, want, got, "each runs once, when it is due")
		if values := calls.Values(); m.ordering != Unordered {
			require.Less(t, slices.Index(values, "a:first"), slices.Index(values, "a:second"))
		}
		require.Equal(t, int64(6), k.Marked("retry", 0))
	})
}

func TestADueRetryBeyondThePrefetchShowsAsHeld(t *testing.T) {
	bubble(t, func(t *testing.T) {
		k := newKafka(t).Start(NewTopic("orders", succeeds, WithPrefetch(2), WithRetry(RetryTopic("retry", time.Hour, 1))))
		k.Append(hopDueIn("a:1", time.Hour), hopDueIn("b:1", time.Hour), hopDueIn("c:1", 0))
		synctest.Sleep(time.Minute)
		require.Equal(t, PartitionStatus{Lag: 1, Waiting: 3, OldestAge: time.Minute, Held: HoldPrefetchFull}, k.PartitionStatus("retry", 0))
	})
}

func TestAnOutageDoesNotDropABacklog(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var handled atomic.Int64
		handler := during(20*time.Second, fails)
		k := newKafka(t).Start(NewTopic("orders", func(ctx context.Context, msg *Message) error {
			err := handler(ctx, msg)
			if err == nil {
				handled.Add(1)
			}
			return err
		}, WithOrdering(ByKey)))
		k.Produce("orders", numbered(20_000, 20_000)...)
		synctest.Sleep(25 * time.Second)

		drops := len(k.Drops("orders", 0))
		require.Less(t, drops, 250)
		require.Equal(t, 20_000, drops+int(handled.Load()), "the first success lets the rest go")
		require.Len(t, k.Log.Lines("starts one a second"), 1)
	})
}

func TestSixtyFourFailuresInARowSlowOnlyAChainThatWouldGiveUp(t *testing.T) {
	t.Parallel()
	inline := steady(1, time.Hour)
	for name, tc := range map[string]struct {
		steps   []RetryStep
		err     error
		started int
	}{
		"inline":             {[]RetryStep{inline}, errBoom, 64 + 10},
		"forever":            {[]RetryStep{inline, InProcess(Forever)}, errBoom, 200},
		"then a retry topic": {[]RetryStep{inline, RetryTopic("retry", time.Hour, 1)}, errBoom, 200},
		"no retries":         {nil, errBoom, 200},
		"retry after":        {[]RetryStep{inline}, RetryAfter(errBoom, time.Hour), 200},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				calls := spyOn(returns(tc.err))
				k := newKafka(t, WithWorkers(1)).Start(NewTopic("orders", calls.Handle, WithOrdering(Unordered), WithRetry(tc.steps...)))
				k.Produce("orders", numbered(200, 200)...)
				synctest.Sleep(10 * time.Second)
				require.Len(t, calls.All(), tc.started)
			})
		})
	}
}

func TestTheBrakeCountsABatchOnce(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var batches atomic.Int64
		k := newKafka(t, WithWorkers(1)).Start(NewBatchTopic("orders", func(context.Context, []*Message) error {
			batches.Add(1)
			return errBoom
		}, WithBatch(5, time.Second), WithOrdering(Unordered), WithRetry(steady(1, time.Hour))))
		k.Produce("orders", numbered(1000, 1000)...)
		synctest.Sleep(10 * time.Second)
		require.EqualValues(t, 64+10, batches.Load())
	})
}

func TestFailuresAmongSuccessesSlowNothing(t *testing.T) {
	bubble(t, func(t *testing.T) {
		calls := spyOn(func(_ context.Context, msg *Message) error {
			if msg.Offset%64 == 63 {
				return nil
			}
			return errBoom
		})
		k := newKafka(t, WithWorkers(1)).Start(NewTopic("orders", calls.Handle, WithOrdering(Unordered)))
		k.Produce("orders", numbered(1000, 1000)...)
		require.Len(t, calls.All(), 1000)
	})
}
