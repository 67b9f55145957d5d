package main

import (
	"context"
	"time"

	"github.com/shunt/shunt/internal/chaos/plan"
)

const (
	shortStall = time.Millisecond
	longStall  = 300 * time.Millisecond
)

// A fate is what a handler does with a record, every time that it sees it.
type fate struct {
	failures int  // how many attempts fail before one succeeds
	panics   bool // a failure is a panic
	takes    time.Duration
	deaf     bool // it takes that long even if its context ends
}

func fateOf(id plan.ID, seed uint64) fate {
	roll := id.Roll(^seed)
	draw := func(n uint64) uint64 {
		drawn := roll % n
		roll /= n
		return drawn
	}

	f := fate{panics: draw(50) == 0, deaf: draw(2) == 0}
	switch perMille := draw(1000); {
	case perMille < 2:
		f.failures = plan.Attempts // given up on
	case perMille < 5:
		f.failures = plan.Attempts - 1 // saved by the last hop
	case perMille < 15:
		f.failures = 1 + plan.InlineRetries // saved by the first hop
	case perMille < 30:
		f.failures = 1 // saved inline
	}
	switch perTenThousand := draw(10_000); {
	case perTenThousand < 2:
		f.takes = longStall
	case perTenThousand < 200:
		f.takes = shortStall
	}
	return f
}

func (f fate) stall(ctx context.Context) error {
	if f.takes == 0 || f.deaf {
		time.Sleep(f.takes)
		return nil
	}
	select {
	case <-time.After(f.takes):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
