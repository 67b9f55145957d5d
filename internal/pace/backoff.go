package pace

import (
	"context"
	"math"
	"math/rand/v2"
	"time"
)

// A Backoff is an exponential series of waits.
type Backoff struct {
	Initial    time.Duration
	Max        time.Duration
	Multiplier float64
	Jitter     float64
}

// Reconnect paces the tries of a request that a broker or the network failed.
var Reconnect = Backoff{Initial: 50 * time.Millisecond, Max: 2 * time.Second, Multiplier: 2, Jitter: 0.2}

// Wait returns the wait before the n'th retry, counted from 1. It never exceeds Max.
func (b Backoff) Wait(n int) time.Duration {
	limit := float64(b.Max)
	wait := min(float64(b.Initial)*math.Pow(b.Multiplier, float64(n-1)), limit)
	wait *= 1 + b.Jitter*(2*rand.Float64()-1)
	if wait >= limit {
		return b.Max // not converted from the float, which can overflow
	}
	return time.Duration(wait)
}

// Sleep sits out the wait before the n'th retry. It reports false if ctx ended first.
func (b Backoff) Sleep(ctx context.Context, n int) bool {
	select {
	case <-time.After(b.Wait(n)):
		return true
	case <-ctx.Done():
		return false
	}
}
