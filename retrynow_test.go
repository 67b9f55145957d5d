package shunt

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestRetryNowEndsEachKindOfWaitOnce(t *testing.T) {
	inEachMode(t, func(t *testing.T, m mode) {
		for name, c := range map[string]struct {
			step RetryStep
			err  error
		}{
			"a backoff":        {steady(9, time.Hour), errBoom},
			"a delay":          {RetryTopic("retry", time.Hour, 9), errBoom},
			"a parked message": {parks(9, time.Hour), errBoom},
			"RetryAfter":       {steady(9, time.Hour), RetryAfter(errBoom, time.Hour)},
		} {
			var attempts journal[int]
			calls, others := spyOn(returns(c.err)), spyOn(fails)
			k := newKafka(t).Start(
				m.Topic("orders", calls.Handle, WithRetry(c.step), WithDLQ("dlq"), WithOnFailure(func(_ context.Context, f Failure) { attempts.Add(f.Attempts) })),
				m.Topic("refunds", others.Handle, WithRetry(steady(9, time.Hour))),
			).Listen()
			k.Produce("refunds", "a:0")
			for partition := range int32(fakePartitions) {
				k.ProduceTo("orders", partition, numbered(3, 3)[partition])
			}
			require.NoError(t, k.RetryNow(t.Context(), "orders"), name)
			require.Less(t, time.Since(calls.began), 5*time.Second, name)
			require.Len(t, calls.All(), 6, name)
			if name != "RetryAfter" {
				require.Equal(t, []int{1, 1, 1, 2, 2, 2}, attempts.All(), name)
			}
			synctest.Sleep(59 * time.Minute)
			require.Len(t, calls.All(), 6, name)
			require.Len(t, others.All(), 1, name)
			k.Stop()
		}
	})
}

func TestRetryNowReachesHopsThatAreNotFetched(t *testing.T) {
	inEachMode(t, func(t *testing.T, m mode) {
		calls := spyOn(fails)
		k := newKafka(t, WithBufferLimit(256<<10)).Start(m.Topic("orders", calls.Handle, WithRetry(RetryTopic("retry", time.Hour, 9)))).Listen()
		k.Append(hopsOf(2000, 30*time.Minute)...)
		synctest.Wait()
		require.Positive(t, k.Unfetched("retry", 0))
		require.NoError(t, k.RetryNow(t.Context(), "orders"))
		synctest.Sleep(time.Minute)
		require.ElementsMatch(t, numbered(2000, 2000), calls.Values())
	})
}

func TestRetryNowKeepsAKeysOrderOnARetryTopic(t *testing.T) {
	inEachOrder(t, func(t *testing.T, orders func(HandlerFunc, ...RetryStep) *Topic) {
		w := newWard()
		k := newKafka(t).Start(orders(w.Handle, RetryTopic("retry", time.Hour, 1))).Listen()
		k.Append(hopDueIn("a:1", time.Hour), hopDueIn("a:2", 0), hopDueIn("a:3", time.Minute), hopDueIn("b:4", 0), hopDueIn("a:5", time.Hour))
		require.NoError(t, k.RetryNow(t.Context(), "orders"))
		require.Equal(t, []string{"a:1", "a:2", "a:3", "a:5"}, w.Handled("a"))
	})
}

func TestRetryNowProbesAnOutageOnce(t *testing.T) {
	inEachMode(t, func(t *testing.T, m mode) {
		w := newWard()
		w.Set("a", Unavailable(errDown, time.Hour))
		k := newKafka(t).Start(m.Topic("orders", w.Handle)).Listen()
		for partition := range int32(fakePartitions) {
			k.ProduceTo("orders", partition, "a:0")
		}
		synctest.Sleep(time.Minute)
		require.NoError(t, k.RetryNow(t.Context(), "orders"))
		require.Len(t, w.All(), 2)
		w.Set("a", nil)
		require.NoError(t, k.RetryNow(t.Context(), "orders"))
		require.Len(t, w.Handled(""), 3)
	})
}

func TestRetryNowDoesNotUndoPause(t *testing.T) {
	bubble(t, func(t *testing.T) {
		calls := spyOn(fails)
		k := newKafka(t).Start(NewTopic("orders", calls.Handle, WithRetry(steady(9, time.Hour)))).Listen()
		require.NoError(t, k.RetryNow(t.Context(), "orders"), "with nothing waiting")
		k.Produce("orders", "a:0")
		require.NoError(t, k.Pause("orders"))
		require.NoError(t, k.RetryNow(t.Context(), "orders"))
		synctest.Sleep(time.Minute)
		require.Len(t, calls.All(), 1)
		require.NoError(t, k.Resume("orders"))
		synctest.Wait()
		require.Len(t, calls.All(), 2)
		require.ErrorContains(t, k.RetryNow(t.Context(), "order"), "not registered")
	})
}

func TestRetryNowNamesAPartitionThatDoesNotAnswerAndNeverActsLater(t *testing.T) {
	bubble(t, func(t *testing.T) {
		calls := spyOn(fails)
		k := newKafka(t).Start(NewTopic("orders", calls.Handle, WithRetry(steady(9, time.Hour)))).Listen()
		k.Produce("orders", "a:0")
		k.ProduceTo("orders", 1, "b:0")
		k.Revoke("orders", 1)
		require.ErrorContains(t, k.RetryNow(t.Context(), "orders"), "no answer for orders/1 within")
		k.Assign("orders", 1)
		synctest.Sleep(time.Minute)
		require.Equal(t, []string{"a:0", "b:0", "a:0", "b:0"}, calls.Values())
	})
}

func TestRetryNowWaitsForAnOwnerThatIsJustStarting(t *testing.T) {
	bubble(t, func(t *testing.T) {
		calls := spyOn(fails)
		k := newKafka(t).Start(NewTopic("orders", calls.Handle, WithRetry(RetryTopic("retry", time.Hour, 99)))).Listen()
		k.Produce("orders", "a:0")
		for i := range 40 {
			synctest.Sleep(time.Minute)
			require.EqualValues(t, i, k.Marked("retry", 0))
			k.FailCommits(i%2 == 1) // the last owner dies
			k.Revoke("retry", 0)
			k.FailCommits(false)
			time.AfterFunc(2*time.Second+time.Duration(i)*25*ms, func() { k.Assign("retry", 0) })
			require.NoError(t, k.RetryNow(t.Context(), "orders"))
			require.Len(t, calls.All(), i+2)
		}
	})
}
