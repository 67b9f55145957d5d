package engine

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAnAlarmRingsAtTheEarliestTimeAskedFor(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		rings := make(chan struct{})
		a := alarm{epoch: time.Now(), ring: func() { rings <- struct{}{} }}
		require.True(t, a.reached(0))
		for _, at := range []time.Duration{time.Hour, time.Second, time.Minute} {
			require.False(t, a.reached(at))
		}
		<-rings
		require.True(t, a.rang())
		require.Equal(t, time.Second, a.now)

		a.tickSoon()
		a.wakeAt(a.now + tick/2)
		<-rings
		require.False(t, a.rang(), "ticks come no oftener than they must")
		a.tickSoon()
		<-rings
		require.True(t, a.rang())
	})
}
