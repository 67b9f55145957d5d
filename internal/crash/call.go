package crash

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/shunt/shunt/internal/offsets"
)

// aloneFor is how long a call may keep the stage to itself, unless its timeout is longer. It may be stuck.
const aloneFor = 5 * time.Minute

// A Call is a handler call that a commit has announced. A nil Call needs no End.
type Call struct {
	guard    *Guard
	ctx      context.Context
	exposed  offsets.Set
	overtime *time.Timer // set if the call was given the stage to itself
	takeBack func()      // the announcement, once
}

// Begin waits until a call for the given offsets may be made from seat. Its error is ErrBlamed, or
// says why the call has to be put off. The log and the status name the first record by offset.
func (g *Guard) Begin(ctx context.Context, at offsets.Set, offset int64, seat *Seat) (*Call, error) {
	var degree offsets.Suspicion
	g.update(func(e *evidence) { degree, _ = e.against(at) })
	switch {
	case degree == offsets.Owned:
		return nil, g.announce(ctx, at, degree)
	case degree == offsets.Blamed:
		g.Log.Error("message crashed the process; it is not run again", "offset", offset)
		return nil, ErrBlamed
	case degree == offsets.Alone && time.Since(g.began) < calmFor:
		return nil, ErrTooSoon
	}

	c, alone := &Call{guard: g, ctx: ctx, exposed: at}, degree >= offsets.Running
	c.takeBack = sync.OnceFunc(func() { c.withdraw(alone) })
	if alone {
		if err := g.clearStage(ctx, offset, seat); err != nil {
			return nil, err
		}
	}
	if err := g.announce(ctx, at, degree); err != nil {
		c.takeBack()
		return nil, err
	}
	if alone {
		c.overtime = time.AfterFunc(max(aloneFor, g.Timeout), func() {
			g.Log.Warn("message that runs alone has not returned; others go on, and a crash does not count against it", "offset", offset)
			c.takeBack()
		})
	}
	return c, nil
}

func (g *Guard) clearStage(ctx context.Context, offset int64, seat *Seat) error {
	err := seat.clear(ctx, fmt.Sprintf("%s offset %d", g.Partition, offset))
	if err == nil {
		g.Log.Info("running a message alone, as it may have crashed the process", "offset", offset)
	} else if ctx.Err() == nil {
		g.crowdedLog.Do(func() {
			g.Log.Warn("other handlers have not returned; a message that may have crashed the process waits for them", "offset", offset)
		})
	}
	return err
}

// announce makes sure that the stored commit allows the offsets at to run, given the highest suspicion among them.
func (g *Guard) announce(ctx context.Context, at offsets.Set, degree offsets.Suspicion) error {
	var leased int64
	var number int // of the lookahead
	needed := degree > offsets.Near
	g.update(func(e *evidence) {
		if degree >= offsets.Near {
			e.exposed = e.exposed.Union(at)
		}
		if degree == offsets.Near {
			needed = !e.next.cover(at)
		}
		last := at.Intersect(e.suspects[offsets.Owned]).End()
		if last > e.leased {
			e.leased = last + lease
		}
		if last > g.windowEnd && g.reachAt.IsZero() {
			g.reachAt = time.Now().Add(max(minReach, 3*g.CommitInterval))
		}
		leased, number, needed = e.leased, e.next.number, needed || last > g.granted
	})
	if !needed {
		return nil
	}
	began := time.Now()
	if err := g.commit(ctx, commitWait); err != nil {
		return fmt.Errorf("commit before a message that may crash the process: %w", err)
	}
	g.update(func(e *evidence) {
		g.granted = max(g.granted, leased)
		e.next.committed(number, began)
	})
	return nil
}

// A Result is how a call ended.
type Result int

// The results.
const (
	Succeeded Result = iota
	Failed
	CutShort // or never made, which proves nothing
)

// End ends the call.
func (c *Call) End(result Result) {
	if c == nil {
		return
	}
	if c.overtime != nil {
		c.overtime.Stop()
	}
	c.guard.update(func(e *evidence) {
		switch result {
		case Succeeded:
			e.acquit(c.exposed)
		case Failed:
			e.failed(c.exposed)
		case CutShort:
		}
	})
	c.takeBack()
}

func (c *Call) withdraw(alone bool) {
	g := c.guard
	g.update(func(e *evidence) { e.exposed = e.exposed.Minus(c.exposed) })
	if !alone {
		return
	}
	// Until the commit is taken back, another handler's crash would count against this record.
	if g.commit(c.ctx, commitWait) != nil {
		_ = g.commit(context.WithoutCancel(c.ctx), briefWait)
	}
	g.Stage.reopen()
}
