// Package pace repeats work at intervals or after a backoff, and lets package shunttest shorten the waits of the
// routers that use its broker.
package pace

import (
	"context"
	"sync"
	"time"
)

// A Scale maps a wait that a program asked for to the wait that it gets.
type Scale func(time.Duration) time.Duration

var scales sync.Map // broker address to Scale

// Set applies s to routers made for the broker at addr, until undo is called.
func Set(addr string, s Scale) (undo func()) {
	scales.Store(addr, s)
	return func() { scales.Delete(addr) }
}

// For returns the scale set for addr, or else one that changes nothing.
func For(addr string) Scale {
	if s, ok := scales.Load(addr); ok {
		return s.(Scale)
	}
	return func(d time.Duration) time.Duration { return d }
}

// Every calls fn at an interval until ctx ends.
func Every(ctx context.Context, interval time.Duration, fn func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			fn()
		case <-ctx.Done():
			return
		}
	}
}
