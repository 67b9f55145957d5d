package engine

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestACallIsStuckASecondAfterItsTimeout(t *testing.T) {
	t.Parallel()
	c, timed := newCalls(), new(timedCall)
	c.begin(entriesOf("abc"), 0)
	c.watch(timed, 7, time.Minute, 0)
	require.False(t, c.anyStuck(time.Minute))
	require.Equal(t, []int64{7}, c.newlyStuck(time.Minute+time.Second))
	require.Empty(t, c.newlyStuck(time.Hour))
	require.True(t, c.anyStuck(time.Hour))

	c.outlivedCancel()
	c.end(entriesOf("abc"), timed)
	require.False(t, c.anyStuck(time.Hour))
	require.EqualValues(t, 2, c.highest)
}
