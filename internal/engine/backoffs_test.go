package engine

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAFailedMessageWaitsForADependencyOnlyIfItsOrderTiesIt(t *testing.T) {
	t.Parallel()
	failed := verdict{retry: BackingOff, wait: time.Second}
	verdicts := []verdict{{retry: Unavailable, wait: time.Minute}, failed, {outcome: Success}, failed}
	for ordering, want := range map[Ordering]map[Hold][]int64{
		ByPartition: {Unavailable: {0, 1, 3}},
		ByKey:       {Unavailable: {0, 3}, BackingOff: {1}},
		Unordered:   {Unavailable: {0}, BackingOff: {1, 3}},
	} {
		s, batch := newScheduler(ordering, 4), entriesOf("abca")
		for _, e := range batch {
			s.add(e)
		}
		got := map[Hold][]int64{}
		for _, b := range splitRetries(batch, verdicts, ordering) {
			got[b.hold] = offsetsOf(b.entries)
			require.Equal(t, b.hold == Unavailable, b.wait == time.Minute)
		}
		require.Equal(t, want, got)
	}
}

func TestBackoffsEndOnTimeAndNameTheMostTelling(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		bs, e, over, began := backoffs{}, entriesOf("abc"), make(chan *backoff), time.Now()
		for i, b := range []*backoff{
			{hold: BackingOff, wait: time.Hour, cause: "oldest"},
			{hold: BackingOff, wait: time.Hour},
			{hold: Unavailable, wait: time.Second, cause: "down"},
		} {
			b.entries = e[i : i+1]
			bs.start(b, func(b *backoff) { over <- b })
		}
		require.Equal(t, "down", bs.telling().cause)
		require.True(t, bs.end(<-over))
		require.Equal(t, time.Second, time.Since(began))
		require.Equal(t, "oldest", bs.telling().cause)

		bs.stop()
		time.Sleep(2 * time.Hour) // a timer that was left would block for ever, and fail the test
		require.Zero(t, bs.telling())
	})
}
