package engine

import (
	"context"
	"time"

	"github.com/shunt/shunt/internal/telemetry"
)

// A Stop sets the terms on which a partition lets go of its claim. Each function is called
// when its stage begins, and the stage ends early with the context that it returns.
// A nil function skips the stage.
type Stop struct {
	// Drain is for finishing the messages below the highest one started.
	Drain func() (context.Context, context.CancelFunc)
	// Publishes is for awaiting the acknowledgments of publishes under way.
	Publishes func() (context.Context, context.CancelFunc)
}

// slowHandler is how long a canceled handler may take to return before the log says so.
const slowHandler = 5 * time.Second

// Stop ends the partition in three acts: no more is taken in, handlers are canceled, and what
// they achieved is recorded. It returns when no handler is running and all that is settled is marked.
func (p *Partition) Stop() {
	defer p.route.Budget.add(-1)
	if p.src.Stop.Drain != nil {
		ctx, cancel := p.src.Stop.Drain()
		if ctx.Err() == nil {
			p.advance(draining)
			p.await(p.drained, ctx.Done())
		}
		cancel()
	}

	p.advance(halted)
	p.cancel()
	idle := func() bool { return p.running == 0 }
	patience, cancel := context.WithTimeout(context.Background(), slowHandler)
	defer cancel()
	if !p.await(idle, patience.Done()) {
		p.route.Log.Warn("handler is stuck: it ignores its canceled context and holds up the partition's release",
			"topic", p.topic, "partition", p.id)
		p.await(func() bool { p.defiant = !idle(); return idle() }, nil)
	}

	if p.src.Stop.Publishes != nil {
		ctx, cancel := p.src.Stop.Publishes()
		p.await(func() bool { return p.publishing == p.failing }, ctx.Done())
		cancel()
	}
	p.close()
}

func (p *Partition) advance(to phase) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.phase = to
	p.scheduler.stopAfter(p.started)
	for b := range p.backoffs {
		b.timer.Stop()
	}
	clear(p.backoffs)
	p.schedule()
	p.tickSoon() // which is how a drain learns of a pause or an outage
}

// drained reports whether all that is left would have to sit out a backoff, a pause or an outage.
func (p *Partition) drained() bool {
	return p.running == 0 && (!p.runnable() || p.route.Lane.Holds(false))
}

func (p *Partition) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.flush()
	p.phase = closed
	p.alarm.timer.Stop()
	p.route.Lane.Withdraw(p)
	for i := range p.window.entries.Len() {
		e := *p.window.entries.At(i)
		if e.trail == nil {
			continue
		}
		outcome := telemetry.Canceled
		if e.state == publishing {
			outcome = telemetry.Redeliver
		}
		e.trail.end(outcome)
		p.route.Metrics.Processed(outcome, 1)
	}
	p.intake = intake{next: p.intake.next, paused: true}
}
