package shunt

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

// inEachEnding runs fn in each mode, for each way in which the claim on orders/0 can end.
func inEachEnding(t *testing.T, fn func(t *testing.T, m mode, end func(*fakeKafka) (took time.Duration))) {
	t.Parallel()
	for name, end := range map[string]func(*fakeKafka){
		"shutdown":   (*fakeKafka).Stop,
		"revocation": func(k *fakeKafka) { k.Revoke("orders", 0) },
	} {
		t.Run(name, func(t *testing.T) {
			inEachMode(t, func(t *testing.T, m mode) {
				fn(t, m, func(k *fakeKafka) time.Duration {
					start := time.Now()
					end(k)
					return time.Since(start)
				})
			})
		})
	}
}

// onceCanceled returns err a second after its context has ended.
func onceCanceled(err error) HandlerFunc {
	return func(ctx context.Context, _ *Message) error {
		<-ctx.Done()
		time.Sleep(time.Second)
		return err
	}
}

func TestAFailureAfterCancellationIsNoFailureOfTheMessage(t *testing.T) {
	inEachEnding(t, func(t *testing.T, m mode, end func(*fakeKafka) time.Duration) {
		var failures failureJournal
		k := newKafka(t).Start(m.Topic("orders", onceCanceled(Permanent(errBoom)), WithDLQ("dlq"), failures.Option()))
		k.Produce("orders", "order")
		require.Equal(t, time.Second, end(k), "the handler is canceled at once, and awaited")
		require.Zero(t, k.Marked("orders", 0))
		require.Empty(t, k.Records("dlq", 0))
		require.Empty(t, failures.All())
	})
}

func TestASuccessAfterCancellationCounts(t *testing.T) {
	inEachEnding(t, func(t *testing.T, m mode, end func(*fakeKafka) time.Duration) {
		k := newKafka(t, WithWorkers(1)).Start(m.Topic("orders", onceCanceled(nil)))
		k.Produce("orders", "runs")
		k.Produce("orders", "never starts")
		end(k)
		require.EqualValues(t, 1, k.Marked("orders", 0))
	})
}

func TestACanceledAttemptIsNotCounted(t *testing.T) {
	bubble(t, func(t *testing.T) {
		calls := spyOn(during(time.Second, hangs))
		k := newKafka(t).Start(NewTopic("orders", calls.Handle, WithRetry(RetryTopic("retry", 0, 1))))
		k.Append(Message{Topic: "retry", Headers: headerList("x-shunt-attempts", "4")})
		synctest.Sleep(time.Second)
		k.Rebalance()
		require.Equal(t, []int{4, 4}, mapped(calls.Messages(), func(m *Message) int { return m.Retry.Attempts }))
		require.Empty(t, k.Drops("retry", 0))
	})
}

func TestAContextErrorOfTheHandlersOwnIsAFailure(t *testing.T) {
	bubble(t, func(t *testing.T) {
		k := newKafka(t).Start(NewTopic("orders", returns(context.Canceled), WithRetry(), WithDLQ("dlq")))
		k.Produce("orders", "order")
		require.Equal(t, []string{"order"}, k.Values("dlq"))
	})
}

func TestNoWaitIsSatOutEvenInADrain(t *testing.T) {
	inEachEnding(t, func(t *testing.T, m mode, end func(*fakeKafka) time.Duration) {
		for _, tc := range []struct {
			err    error
			paused bool
		}{{errBoom, false}, {Unavailable(errDown, time.Minute), false}, {nil, true}} {
			calls := spyOn(returns(tc.err))
			k := newKafka(t, WithDrainTimeout(time.Hour)).Start(
				m.Topic("orders", calls.Handle, WithRetry(steady(1, time.Minute), RetryTopic("retry", time.Hour, 1))))
			if tc.paused {
				require.NoError(t, k.Pause("orders"))
			}
			k.Append(hopDue(time.Now().Add(time.Hour), "not due"))
			k.Produce("orders", "order")
			before := len(calls.All())

			require.Zero(t, end(k))
			synctest.Sleep(5 * time.Minute)
			require.Len(t, calls.All(), before)
			require.Zero(t, k.Marked("orders", 0))
			require.Zero(t, k.Marked("retry", 0))
		}
	})
}

func TestAPublishUnderWayIsAwaited(t *testing.T) {
	inEachEnding(t, func(t *testing.T, m mode, end func(*fakeKafka) time.Duration) {
		k := newKafka(t).Start(m.Topic("orders", fails, WithRetry(), WithDLQ("dlq")))
		k.SetLatency(time.Second)
		k.Produce("orders", "order")
		require.Equal(t, time.Second, end(k))
		require.EqualValues(t, 1, k.Marked("orders", 0))
	})
}

func TestAPublishIsNotRetriedOnceTheClaimEnds(t *testing.T) {
	inEachEnding(t, func(t *testing.T, m mode, end func(*fakeKafka) time.Duration) {
		k := newKafka(t).Start(m.Topic("orders", fails, WithRetry(), WithDLQ("dlq")))
		k.SetLatency(time.Second)
		k.Refuse(refusing(errDown))
		k.Produce("orders", "order")
		require.Equal(t, time.Second, end(k))
		k.Refuse(nil)
		synctest.Sleep(time.Minute)
		require.Empty(t, k.Records("dlq", 0))
		require.Zero(t, k.Marked("orders", 0))
	})
}

func TestALateAcknowledgmentMarksNothing(t *testing.T) {
	bubble(t, func(t *testing.T) {
		k := newKafka(t).Start(NewTopic("orders", fails, WithRetry(), WithDLQ("dlq")))
		k.SetLatency(time.Minute)
		k.Produce("orders", "order")
		k.Revoke("orders", 0)
		synctest.Sleep(time.Hour)
		require.Len(t, k.Records("dlq", 0), 1)
		require.Zero(t, k.Marked("orders", 0), "the partition may be another member's")
	})
}

func TestPartitionsThatStayAreUndisturbed(t *testing.T) {
	inEachMode(t, func(t *testing.T, m mode) {
		calls := spyOn(takes(time.Second))
		k := newKafka(t).Start(m.Topic("orders", calls.Handle))
		k.Produce("orders", "leaves")
		k.ProduceTo("orders", 1, "stays")
		k.Revoke("orders", 0)
		synctest.Sleep(time.Minute)
		require.Equal(t, seconds(0), calls.Times("stays"))
		require.EqualValues(t, 1, k.Marked("orders", 1))
	})
}

func TestShutdownReturnsAtItsDeadlineAndClosingGoesOn(t *testing.T) {
	bubble(t, func(t *testing.T) {
		k := newKafka(t).Start(NewTopic("orders", deaf(time.Minute, nil)))
		k.Produce("orders", "order")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		start := time.Now()
		require.ErrorIs(t, k.Shutdown(ctx), context.DeadlineExceeded)
		require.Equal(t, time.Second, time.Since(start))

		synctest.Sleep(30 * time.Second)
		require.Equal(t, HoldStuck, k.PartitionStatus("orders", 0).Held)
		require.Len(t, k.Log.Lines("stuck"), 1)
		synctest.Sleep(time.Minute)
		require.EqualValues(t, 1, k.Marked("orders", 0))
	})
}

func TestADrainLeavesNothingToRepeat(t *testing.T) {
	inEachEnding(t, func(t *testing.T, m mode, end func(*fakeKafka) time.Duration) {
		calls := spyOn(takes(time.Second))
		k := newKafka(t, WithWorkers(3), WithDrainTimeout(time.Minute)).Start(m.Topic("orders", calls.Handle))
		// Under ByKey the other keys overtake the hot one.
		values := append(slices.Repeat([]string{"hot:0"}, 12), numbered(100, 100)...)
		k.Produce("orders", values...)
		synctest.Sleep(1500 * ms)
		require.Less(t, end(k), time.Minute)

		marked := k.Marked("orders", 0)
		require.Positive(t, marked)
		require.Less(t, marked, int64(30), "intake stops")
		require.ElementsMatch(t, values[:marked], calls.Values())
	})
}

func TestADrainEndsAtItsTimeout(t *testing.T) {
	inEachEnding(t, func(t *testing.T, m mode, end func(*fakeKafka) time.Duration) {
		k := newKafka(t, WithDrainTimeout(10*time.Second)).Start(m.Topic("orders", hangs, WithRetry()))
		k.Produce("orders", "order")
		require.Equal(t, 10*time.Second, end(k))
		require.Zero(t, k.Marked("orders", 0))
	})
}

func TestADrainEndsInTimeForShutdownsDeadline(t *testing.T) {
	bubble(t, func(t *testing.T) {
		k := newKafka(t, WithDrainTimeout(time.Hour)).Start(NewTopic("orders", onceCanceled(nil)))
		k.Produce("orders", "order")
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		defer cancel()
		start := time.Now()
		require.NoError(t, k.Shutdown(ctx))
		require.Greater(t, time.Since(start), 20*time.Second)
		require.EqualValues(t, 1, k.Marked("orders", 0))
	})
}

func TestAHandlerOrHookMayShutItsRouterDown(t *testing.T) {
	t.Parallel()
	for _, inHook := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			var results journal[error]
			k := newKafka(t, WithDrainTimeout(time.Minute))
			shutdown := func() { results.Add(k.Shutdown(context.Background())) }
			k.Start(NewTopic("orders", func(context.Context, *Message) error {
				if inHook {
					return errBoom
				}
				shutdown()
				return nil
			}, WithRetry(), WithOnFailure(func(context.Context, Failure) { shutdown() })))
			k.Produce("orders", "last")
			require.Equal(t, []error{nil}, results.All())
			require.EqualValues(t, 1, k.Marked("orders", 0))
			_, err := k.begin(t.Context())
			require.NoError(t, err, "the run must be over")
			k.end(k.run)
		})
	}
}
