package crash

import (
	"context"
	"fmt"
	"time"

	"github.com/shunt/shunt/internal/offsets"
)

// A Call is a handler call that a commit has announced. The zero Call needs no End.
type Call struct {
	guard   *Guard
	exposed offsets.Set
	seat    *Seat // if the call has the stage to itself
}

// Begin waits until a call for the given offsets may be made from seat. Its error is ErrBlamed, or
// says why the call has to be put off.
func (g *Guard) Begin(ctx context.Context, at offsets.Set, seat *Seat) (Call, error) {
	var degree offsets.Suspicion
	g.update(func(e *evidence) { degree, _ = e.against(at) })
	call := Call{guard: g, exposed: at}
	switch degree {
	case offsets.Owned:
		call.exposed = nil
	case offsets.Near:
	case offsets.Running, offsets.Alone:
		if degree == offsets.Alone && time.Since(g.began) < calmFor {
			return Call{}, ErrTooSoon
		}
		if call.seat = seat; !seat.clear(ctx, stageWait) {
			return g.withoutStage(ctx, at)
		}
		g.Log.Info("running a message alone, as it may have crashed the process", "offset", at[0].From)
	case offsets.Blamed:
		g.Log.Error("message crashed the process; it is not run again", "offset", at[0].From)
		return Call{}, ErrBlamed
	}
	if err := g.announce(ctx, at, call.exposed); err != nil {
		call.End(false)
		return Call{}, fmt.Errorf("commit before a message that may crash the process: %w", err)
	}
	return call, nil
}

// withoutStage is Begin for a suspect that has waited in vain. A death in its call proves nothing, so nothing is announced.
func (g *Guard) withoutStage(ctx context.Context, at offsets.Set) (Call, error) {
	if ctx.Err() != nil {
		return Call{}, ctx.Err()
	}
	g.Log.Warn("other handlers do not return; running a message beside them that may have crashed the process", "offset", at[0].From)
	return Call{guard: g, exposed: at}, nil
}

// announce makes sure that the stored commit allows the offsets at to run, and names those that are exposed.
func (g *Guard) announce(ctx context.Context, at, exposed offsets.Set) error {
	var leased int64
	needed := len(exposed) > 0
	g.update(func(e *evidence) {
		if needed {
			e.exposed = e.exposed.Union(exposed)
		}
		last := at.Intersect(e.suspects[offsets.Owned]).End()
		if last > e.leased {
			e.leased = last + lease
		}
		if last > 0 && g.reachAt.IsZero() {
			// The killer lay within a commit interval's work of the commit.
			g.reachAt = time.Now().Add(max(minReach, 3*g.CommitInterval))
		}
		leased, needed = e.leased, needed || last > g.granted
	})
	if !needed {
		return nil
	}
	if err := g.commit(ctx, commitWait); err != nil {
		return err
	}
	g.update(func(*evidence) { g.granted = max(g.granted, leased) })
	return nil
}

// End ends the call. One that ran its course clears its records, and one that was cut short proves nothing.
func (c Call) End(ranItsCourse bool) {
	if len(c.exposed) == 0 {
		return
	}
	c.guard.update(func(e *evidence) {
		if e.exposed = e.exposed.Minus(c.exposed); ranItsCourse {
			e.acquit(c.exposed)
		}
	})
	if c.seat != nil {
		// Until the commit is taken back, another handler's crash would count against this record.
		_ = c.guard.commit(context.Background(), commitWait)
		c.seat.share()
	}
}
