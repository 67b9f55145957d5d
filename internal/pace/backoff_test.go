package pace_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shunt/shunt/internal/pace"
)

func TestBackoffStaysWithinItsJitterAndItsMax(t *testing.T) {
	t.Parallel()
	b := pace.Backoff{Initial: time.Second, Max: 30 * time.Second, Multiplier: 2, Jitter: 0.2}
	seen := map[time.Duration]bool{}
	for range 1000 {
		wait := b.Wait(3)
		seen[wait] = true
		require.InDelta(t, 4, wait.Seconds(), 0.8)
		require.InDelta(t, 27, b.Wait(math.MaxInt).Seconds(), 3)
	}
	require.Greater(t, len(seen), 100)

	endless := pace.Backoff{Initial: time.Hour, Max: math.MaxInt64, Multiplier: 10}
	require.Equal(t, endless.Max, endless.Wait(1000))
}
