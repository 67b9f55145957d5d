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

func order(offset int64) Origin { return Origin{"orders", 0, offset} }

// hopsOf returns n hops of orders/0 that are due after wait, with the values that numbered gives.
func hopsOf(n int, wait time.Duration) (hops []Message) {
	for i, value := range numbered(n, n) {
		hop := hopDueIn(value, wait)
		hop.Headers = append(hop.Headers, headerList("x-shunt-original-partition", "0", "x-shunt-original-offset", fmt.Sprint(i))...)
		hops = append(hops, hop)
	}
	return hops
}

func TestSkipGivesUpOnAMessageThatBlocks(t *testing.T) {
	inEachMode(t, func(t *testing.T, m mode) {
		for _, wait := range []time.Duration{10 * ms, time.Hour} {
			var next journal[Next]
			w := newWard("a:poison")
			k := newKafka(t).Start(m.Topic("orders", w.Handle, WithRetry(steady(Forever, wait)), WithDLQ("dlq"),
				WithOnFailure(func(_ context.Context, f Failure) { next.Add(f.Next) }))).Listen()
			k.Produce("orders", "a:0", "a:poison")
			k.Produce("orders", "a:2", "b:3")
			require.Equal(t, "orders/0/1", k.HeldOrigin("orders", 0))

			began := time.Now()
			require.NoError(t, k.Skip(t.Context(), order(1)))
			require.Less(t, time.Since(began), 5*time.Second)
			require.Equal(t, []string{"a:poison"}, k.Values("dlq"))
			require.Subset(t, headersOf(k.Records("dlq", 0)[0]), map[string]string{
				"x-shunt-error": "skipped by an operator; its last error: boom", "x-shunt-original-offset": "1",
				"x-shunt-attempts": fmt.Sprint(len(w.Times("poison"))),
			})
			require.Equal(t, NextDLQ, next.All()[len(next.All())-1])
			require.ElementsMatch(t, []string{"a:0", "a:2", "b:3"}, w.Handled(""))
			require.Equal(t, PartitionStatus{}, k.PartitionStatus("orders", 0))
			require.Empty(t, k.HeldOrigin("orders", 0))
			require.EqualValues(t, 4, k.Marked("orders", 0))
			k.Stop()
			require.Empty(t, k.Metadata("orders", 0))
		}
	})
}

func TestSkipWithoutADLQRecordsADrop(t *testing.T) {
	bubble(t, func(t *testing.T) {
		k := newKafka(t).Start(NewTopic("orders", fails, WithOrdering(ByKey), WithRetry(steady(Forever, time.Hour)))).Listen()
		k.Produce("orders", "a:0", "b:1")
		require.NoError(t, k.Skip(t.Context(), order(1)))
		k.Die()
		k.Revive()
		require.ErrorContains(t, k.Skip(t.Context(), order(1)), "no message with that origin waits")
		require.NoError(t, k.Skip(t.Context(), order(0)))
		require.Equal(t, []int64{0, 1}, k.Drops("orders", 0))
		require.Len(t, k.Log.Lines("message dropped"), 2)
	})
}

func TestSkipFindsAParkedMessageAnywhereInItsLine(t *testing.T) {
	inEachOrder(t, func(t *testing.T, orders func(HandlerFunc, ...RetryStep) *Topic) {
		for _, buffer := range []int64{1, 1 << 30} {
			w := newWard("a:0")
			k := newKafka(t, WithBufferLimit(buffer)).Start(orders(w.Handle, parks(Forever, time.Hour))).Listen()
			k.Produce("orders", "a:0", "a:1", "a:2", "a:3")
			k.Append(republished("orders", "a:4", Origin{"orders", 2, 77}), republished("orders", "a:5", Origin{"old", 2, 77}))
			synctest.Wait()
			require.NoError(t, k.Skip(t.Context(), order(2)))
			require.NoError(t, k.Skip(t.Context(), Origin{"old", 2, 77}))
			require.Empty(t, w.Handled(""))

			k.Die()
			k.Revive()
			k.Produce("orders", "a:6")
			require.NoError(t, k.Skip(t.Context(), Origin{"orders", 2, 77}))
			require.NoError(t, k.Skip(t.Context(), order(0)))
			require.Equal(t, []string{"a:2", "a:5", "a:4", "a:0"}, k.Values("dlq"))
			require.Equal(t, []string{"a:1", "a:3", "a:6"}, w.Handled(""))
			require.Equal(t, PartitionStatus{}, k.PartitionStatus("orders", 0))
			require.Zero(t, k.Compact("parked"))
			k.Stop()
		}
	})
}

func TestASkippedParkedMessageWithoutADLQFreesItsKeyAndStays(t *testing.T) {
	bubble(t, func(t *testing.T) {
		w := newWard("a:0")
		k := newKafka(t).Start(NewTopic("orders", w.Handle, WithRetry(parks(Forever, time.Hour)))).Listen()
		k.Produce("orders", "a:0", "a:1")
		require.NoError(t, k.Skip(t.Context(), order(0)))
		k.Rebalance()
		require.NoError(t, k.RetryNow(t.Context(), "orders"))
		require.Equal(t, []string{"a:0", "a:1"}, w.Values())
		require.EqualValues(t, 1, k.PartitionStatus("orders", 0).Parked)
		require.ErrorContains(t, k.Skip(t.Context(), order(0)), "has been given up on")
	})
}

func TestSkipFindsAHopFetchedOrNot(t *testing.T) {
	inEachMode(t, func(t *testing.T, m mode) {
		for _, dlq := range [][]TopicOption{nil, {WithDLQ("dlq")}} {
			calls := spyOn(succeeds)
			k := newKafka(t, WithBufferLimit(256<<10)).Start(m.Topic("orders", calls.Handle, append(dlq, WithRetry(RetryTopic("retry", time.Hour, 1)))...)).Listen()
			k.Append(slices.Insert(hopsOf(500, time.Hour), 3, hopDueIn("due", 0))...) // which brings those before it into the window
			synctest.Wait()
			require.Positive(t, k.Unfetched("retry", 0))
			for _, offset := range []int64{1, 10, 499, 0} {
				require.NoError(t, k.Skip(t.Context(), order(offset)), offset)
			}
			require.EqualValues(t, 2, k.Marked("retry", 0))
			require.Equal(t, "orders/0/2", k.HeldOrigin("retry", 0))

			k.Die()
			k.Revive()
			for _, offset := range []int64{10, 499} {
				require.ErrorContains(t, k.Skip(t.Context(), order(offset)), "no message with that origin waits")
			}
			synctest.Sleep(2 * time.Hour)
			require.Len(t, calls.All(), 497)
			require.EqualValues(t, 501, k.Marked("retry", 0))
			if dlq == nil {
				require.Equal(t, []int64{0, 1, 11, 500}, k.Drops("retry", 0))
			} else {
				require.Equal(t, []string{"k1:1", "k10:10", "k499:499", "k0:0"}, k.Values("dlq"))
			}
			k.Stop()
		}
	})
}

func TestSkipWaitsOutARunningAttempt(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		step    RetryStep
		result  error
		want    string // in the error of Skip
		letters int
	}{
		"that fails":            {steady(Forever, 0), errBoom, "", 1},
		"that parks":            {parks(Forever, time.Hour), errBoom, "", 1},
		"that hops":             {RetryTopic("retry", time.Hour, 1), errBoom, "", 1},
		"that fails for good":   {steady(Forever, 0), Permanent(errBoom), "", 1},
		"that succeeds at last": {steady(Forever, 0), nil, "succeeded", 0},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				calls := spyOn(func(context.Context, *Message) error {
					time.Sleep(time.Minute)
					return c.result
				})
				k := newKafka(t).Start(NewTopic("orders", calls.Handle, WithRetry(c.step), WithDLQ("dlq"))).Listen()
				k.SetLatency(200 * ms)
				k.Produce("orders", "a:0")
				err := k.Skip(t.Context(), order(0))
				if c.want == "" {
					require.NoError(t, err)
				} else {
					require.ErrorContains(t, err, c.want)
				}
				require.InDelta(t, 62, time.Since(calls.began).Seconds(), 2)
				require.Len(t, k.Values("dlq"), c.letters)
				require.Len(t, calls.All(), 1)
			})
		})
	}
}

func TestSkipRefusesAMessageThatDoesNotWaitAndNeverTakesItLater(t *testing.T) {
	bubble(t, func(t *testing.T) {
		w := newWard("a")
		k := newKafka(t).Start(NewTopic("orders", w.Handle, WithRetry(steady(Forever, time.Second)), WithDLQ("dlq"))).Listen()
		k.Produce("orders", "b:0", "a:1", "a:2")
		for at, want := range map[Origin]string{
			order(0): "no message with that origin waits", order(2): "has not been tried", order(3): "no message with that origin waits",
			{"order", 0, 1}: `topic "order" is not registered`, {"orders", -1, -1}: "is not an origin",
		} {
			began := time.Now()
			require.ErrorContains(t, k.Skip(t.Context(), at), want)
			require.Less(t, time.Since(began), 5*time.Second)
		}
		k.Produce("orders", "a:3")
		for _, value := range []string{"a:1", "a:2"} {
			w.Set("a", nil)
			w.Set("a:3", errBoom)
			synctest.Sleep(time.Minute)
			require.Contains(t, w.Handled(""), value)
		}
		require.Empty(t, k.Values("dlq"))
	})
}

func TestASkipTakesEffectOnlyIfItReturnsNil(t *testing.T) {
	bubble(t, func(t *testing.T) {
		k := newKafka(t).Start(NewTopic("orders", fails, WithOrdering(ByKey), WithRetry(steady(Forever, time.Minute)), WithDLQ("dlq"))).Listen()
		k.SetLatency(100 * ms)
		k.Produce("orders", numbered(60, 60)...)
		var skipped []string
		for i, value := range numbered(60, 60) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i)*13*ms)
			if err := k.Skip(ctx, order(int64(i))); err == nil {
				skipped = append(skipped, value)
			} else {
				require.ErrorIs(t, err, context.DeadlineExceeded)
			}
			cancel()
			synctest.Sleep(10 * time.Second)
		}
		k.Rebalance()
		synctest.Sleep(time.Hour)
		require.Equal(t, skipped, k.Values("dlq"))
		require.InDelta(t, 30, len(skipped), 25, "some were canceled in time, and some not")
	})
}

func TestASkipWhoseDeadLetterFailsLeavesTheMessageWaiting(t *testing.T) {
	inEachOrder(t, func(t *testing.T, orders func(HandlerFunc, ...RetryStep) *Topic) {
		for _, step := range []RetryStep{steady(Forever, time.Hour), parks(Forever, time.Hour)} {
			w := newWard("a:0")
			k := newKafka(t).Start(orders(w.Handle, step)).Listen()
			k.Produce("orders", "a:0", "a:1")
			k.Refuse(refuses("dlq", errDown))
			require.ErrorContains(t, k.Skip(t.Context(), order(0)), `could not be stored in topic "dlq": database is down`)
			k.Refuse(nil)
			w.Set("a:0", nil)
			require.Empty(t, w.Handled(""))
			synctest.Sleep(2 * time.Hour)
			require.Equal(t, []string{"a:0", "a:1"}, w.Handled(""))
			require.Empty(t, k.Values("dlq"))
			k.Stop()
		}
	})
}

func TestSkipsAtOnceEachTakeEffectOnce(t *testing.T) {
	bubble(t, func(t *testing.T) {
		k := newKafka(t).Start(NewTopic("orders", fails, WithOrdering(ByKey), WithRetry(steady(Forever, time.Minute)), WithDLQ("dlq"))).Listen()
		k.SetLatency(20 * ms)
		k.Produce("orders", numbered(60, 60)...)
		var results []<-chan error
		for i := range int64(120) { // more than a commit has room for
			results = append(results, k.SkipAside(t.Context(), order(i/2)))
		}
		refused := slices.DeleteFunc(mapped(results, func(result <-chan error) error { return <-result }), func(err error) bool { return err == nil })
		require.Len(t, refused, 60)
		require.ElementsMatch(t, numbered(60, 60), k.Values("dlq"))
	})
}

func TestAMessageThatIsHeldForACrashCanBeRetriedAndSkipped(t *testing.T) {
	inEachMode(t, func(t *testing.T, m mode) {
		k := newKafka(t)
		k.Append(messagesOf("orders", 0, []string{"a:killer", "a:1"})...)
		k.Start(m.Topic("orders", k.deadly, WithRetry(InProcess(Forever)), WithDLQ("dlq"))).Listen()
		require.Equal(t, 5, k.supervise(time.Minute))
		require.Equal(t, "orders/0/0", k.HeldOrigin("orders", 0))

		_ = k.RetryNow(t.Context(), "orders") // the owner dies as it acts
		require.Equal(t, 1, k.supervise(time.Minute))
		require.Equal(t, HoldCrashed, k.PartitionStatus("orders", 0).Held)

		require.NoError(t, k.Skip(t.Context(), order(0)))
		require.Contains(t, headersOf(k.Records("dlq", 0)[0])["x-shunt-error"], "crashed the process")
		require.Zero(t, k.supervise(time.Minute))
		require.EqualValues(t, 2, k.Marked("orders", 0))
	})
}

func TestAHealthyRouterLooksForNoInstruction(t *testing.T) {
	inEachMode(t, func(t *testing.T, m mode) {
		k := newKafka(t).Start(m.Topic("orders", when("sick", fails), WithRetry(InProcess(1), parks(1, time.Second)), WithDLQ("dlq")),
			m.Topic("refunds", takes(100*ms), WithRetry(RetryTopic("retry", time.Hour, 1)))).Listen()
		healthy := func() {
			k.Loads.Store(0)
			for range 100 {
				k.Produce("orders", numbered(10, 3)...)
				k.Produce("refunds", numbered(5, 3)...)
				synctest.Sleep(300 * ms)
			}
			synctest.Sleep(time.Hour)
			require.Zero(t, k.Loads.Load())
			require.NotContains(t, k.Metadata("orders", 0), "owner=")
		}
		healthy()
		k.Produce("orders", "a:sick")
		synctest.Sleep(time.Minute)
		require.Positive(t, k.Loads.Load())
		healthy()
	})
}
