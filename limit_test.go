package shunt

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"
)

func TestARateLimitUsesNoTimeoutAndDeadLettersNothing(t *testing.T) {
	inEachMode(t, func(t *testing.T, m mode) {
		calls := spyOn(takes(ms))
		k := newKafka(t).Start(m.Topic("orders", calls.Handle, WithRateLimit(rate.NewLimiter(1, 1)), WithHandlerTimeout(5*time.Second), WithDLQ("dlq")))
		k.Produce("orders", numbered(500, 500)...)
		synctest.Sleep(501 * time.Second)

		require.Len(t, calls.All(), 500)
		require.Empty(t, k.Records("dlq", 0))
		for i, at := range calls.Times("") {
			require.GreaterOrEqual(t, at, time.Duration(i)*time.Second, "no message starts before it has its token")
		}
	})
}

func TestAWaitForATokenHoldsNoSlotAndShows(t *testing.T) {
	bubble(t, func(t *testing.T) {
		free := spyOn(succeeds)
		k := newKafka(t, WithWorkers(1)).Start(
			NewTopic("orders", succeeds, WithRateLimit(rate.NewLimiter(rate.Every(time.Hour), 1))), NewTopic("refunds", free.Handle, WithRateLimit(nil)))
		k.Produce("orders", "1", "2")
		k.Produce("refunds", "3")
		require.Len(t, free.All(), 1)
		require.Equal(t, PartitionStatus{Lag: 1, Waiting: 1, Held: HoldRateLimited}, k.PartitionStatus("orders", 0))
	})
}

func TestTopicsAndPartitionsTakeTurnsAtALimiter(t *testing.T) {
	bubble(t, func(t *testing.T) {
		calls, limit := spyOn(succeeds), WithRateLimit(rate.NewLimiter(10, 1))
		k := newKafka(t).Start(NewTopic("orders", calls.Handle, limit), mode{ByKey, 4}.Topic("refunds", calls.Handle, limit))
		k.ProduceTo("orders", 0, slices.Repeat([]string{"zero"}, 100)...)
		k.ProduceTo("orders", 1, slices.Repeat([]string{"one"}, 100)...)
		k.Produce("refunds", slices.Repeat([]string{"refund"}, 100)...)
		synctest.Sleep(6 * time.Second)
		require.InDelta(t, 59, len(calls.All()), 2)
		for _, word := range []string{"zero", "one", "refund"} {
			require.GreaterOrEqual(t, len(calls.Times(word)), 9, word)
		}
	})
}

func TestANewRateAppliesToWaitingMessages(t *testing.T) {
	inEachMode(t, func(t *testing.T, m mode) {
		calls, limiter := spyOn(succeeds), rate.NewLimiter(0, 0)
		k := newKafka(t).Start(m.Topic("orders", calls.Handle, WithRateLimit(limiter)))
		k.Produce("orders", numbered(1000, 100)...)
		synctest.Sleep(time.Minute)
		require.Empty(t, calls.All())

		limiter.SetBurst(1)
		limiter.SetLimit(100)
		synctest.Sleep(time.Second)
		require.InDelta(t, 95, len(calls.All()), 10)

		limiter.SetLimit(rate.Every(time.Hour))
		synctest.Sleep(time.Second)
		before := len(calls.All())
		synctest.Sleep(time.Minute)
		require.Len(t, calls.All(), before)

		limiter.SetLimit(rate.Inf)
		synctest.Sleep(time.Second)
		require.Len(t, calls.All(), 1000)
	})
}

func TestAPauseSavesUpNoTokens(t *testing.T) {
	bubble(t, func(t *testing.T) {
		calls := spyOn(succeeds)
		k := newKafka(t).Start(NewTopic("orders", calls.Handle, WithRateLimit(rate.NewLimiter(1, 1))))
		for partition := range int32(fakePartitions) {
			k.ProduceTo("orders", partition, "1", "2")
		}
		require.NoError(t, k.Pause("orders"))
		synctest.Sleep(time.Minute)
		require.NoError(t, k.Resume("orders"))
		synctest.Sleep(time.Minute)
		require.Equal(t, seconds(0, 60, 61, 62, 63, 64), rounded(calls.Times("")))
	})
}

func TestEveryAttemptTakesATokenAndADryRunNone(t *testing.T) {
	bubble(t, func(t *testing.T) {
		calls := spyOn(fails)
		k := newKafka(t).Start(NewTopic("orders", calls.Handle, WithRateLimit(rate.NewLimiter(rate.Every(time.Minute), 1)),
			WithRetry(steady(1, ms), RetryTopic("retry", ms, 1)), WithDLQ("dlq")))
		k.Produce("orders", "order")
		synctest.Sleep(121 * time.Second)
		for _, dry := range []bool{true, false} {
			res, err := k.Replay(context.Background(), "orders", ReplayOptions{DryRun: dry, PerSecond: 1000})
			require.NoError(t, err)
			require.Equal(t, 1, res.Matched)
		}
		require.Equal(t, seconds(0, 60, 120, 180), rounded(calls.Times("")))
	})
}

func rounded(times []time.Duration) []time.Duration {
	return mapped(times, func(d time.Duration) time.Duration { return d.Round(ms) })
}

func TestAWaitForAWorkerWastesNoToken(t *testing.T) {
	bubble(t, func(t *testing.T) {
		calls := spyOn(succeeds)
		k := newKafka(t, WithWorkers(1)).
			Start(NewTopic("orders", calls.Handle, WithRateLimit(rate.NewLimiter(0.2, 1))), NewTopic("other", takes(700*ms)))
		k.Produce("other", numbered(200, 200)...)
		k.Produce("orders", numbered(50, 50)...)
		synctest.Sleep(100 * time.Second)
		require.InDelta(t, 20, len(calls.All()), 1)
	})
}

func TestAParkedAttemptTakesAToken(t *testing.T) {
	bubble(t, func(t *testing.T) {
		calls := spyOn(fails)
		k := newKafka(t).Start(NewTopic("orders", calls.Handle, WithRateLimit(rate.NewLimiter(rate.Every(time.Minute), 1)),
			WithRetry(parks(2, time.Second)), WithDLQ("dlq")))
		k.Produce("orders", "order")
		synctest.Sleep(time.Hour)
		require.Equal(t, seconds(0, 60, 120), rounded(calls.Times("")))
	})
}

func TestAWaitForATokenEndsWithItsClaim(t *testing.T) {
	bubble(t, func(t *testing.T) {
		calls := spyOn(succeeds)
		k := newKafka(t).Start(NewTopic("orders", calls.Handle, WithRateLimit(rate.NewLimiter(rate.Every(time.Minute), 1))))
		k.Produce("orders", "first", "second")
		synctest.Sleep(time.Second)
		k.Rebalance()
		require.Equal(t, int64(1), k.Marked("orders", 0))
		synctest.Sleep(time.Hour)
		require.Equal(t, seconds(0, 60), rounded(calls.Times("")), "the old claim takes no token from the new one")
	})
}
