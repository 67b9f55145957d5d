package engine

import (
	"context"

	"github.com/shunt/shunt/internal/chain"
	"github.com/shunt/shunt/internal/header"
	"github.com/shunt/shunt/internal/pool"
	"github.com/shunt/shunt/internal/telemetry"
)

// A trail is what a delivery remembers between attempts. One that succeeds at once, untraced, needs none.
type trail struct {
	position chain.Position // of the attempt under way, or else the next
	attempts int            // that counted, in earlier deliveries too
	failures int            // that counted, in this delivery
	streak   int            // in which the brake counts it, or 0
	fault    telemetry.Fault
	follows  bool // it has failed only behind an earlier message of its key
	suspect  pool.Suspect
	origin   header.Origin // once a forward has the record

	ctx  context.Context // holds span
	span telemetry.Span
}

// trailOf returns the trail of a running entry, which it makes if need be.
func (p *Partition) trailOf(e *entry) *trail {
	if e.trail == nil {
		e.trail = &trail{position: p.src.Policy.Position(e.Meta)}
		if e.Meta != nil {
			e.trail.attempts, e.Meta = e.Meta.Attempts, new(*e.Meta) // until now it lay in the worker's memory
		}
	}
	return e.trail
}

// succeed counts an attempt that succeeded, and ends the delivery.
func (t *trail) succeed() {
	if t != nil {
		t.attempts, t.fault = t.attempts+1, telemetry.Fault{}
		t.end(Success)
	}
}

// end ends the delivery's span, if it has one of its own.
func (t *trail) end(outcome Outcome) {
	if t.ctx != nil {
		t.span.Position(t.position.Step, t.attempts)
		t.span.EndProcess(string(outcome), t.fault)
	}
}
