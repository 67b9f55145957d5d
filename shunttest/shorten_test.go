package shunttest

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestShortenGivesTheDocumentedWaits(t *testing.T) {
	t.Parallel()
	for wait, ms := range map[time.Duration]time.Duration{
		0: 0, 10 * time.Millisecond: 10, time.Second: 56, 5 * time.Minute: 113, 24 * time.Hour: 170, math.MaxInt64: 286,
	} {
		require.Equal(t, ms*time.Millisecond, shorten(wait).Round(time.Millisecond), wait)
	}
}

func TestShortenKeepsOrderAndNeverLengthens(t *testing.T) {
	t.Parallel()
	for wait := time.Microsecond; wait < math.MaxInt64/2; wait += wait / 10 {
		require.Less(t, shorten(wait), shorten(wait+wait/10))
		require.LessOrEqual(t, shorten(wait), wait)
	}
}
