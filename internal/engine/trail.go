package engine

import (
	"context"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/chain"
	"github.com/shunt/shunt/internal/header"
	"github.com/shunt/shunt/internal/pool"
	"github.com/shunt/shunt/internal/telemetry"
)

// A trail is what a delivery remembers between attempts. One that succeeds at once, untraced, needs none.
type trail struct {
	position chain.Position // of the attempt under way, or else the next
	attempts int            // that counted, in earlier deliveries too
	fault    telemetry.Fault
	suspect  pool.Suspect

	ctx  context.Context // holds span
	span telemetry.Span
}

func (p *Partition) trailOf(e *entry) *trail {
	if e.trail == nil {
		e.trail = &trail{position: chain.First}
		if e.Meta != nil {
			e.trail.attempts = e.Meta.Attempts
		}
		if p.step >= 0 {
			e.trail.position = chain.Position{Step: p.step, Attempt: e.Meta.StepAttempt}
		}
	}
	return e.trail
}

// end ends the delivery's span, if it has one of its own.
func (t *trail) end(outcome telemetry.Outcome) {
	if t == nil || t.ctx == nil {
		return
	}
	if outcome == telemetry.Success {
		t.fault = telemetry.Fault{}
	}
	t.span.Position(t.position.Step, t.attempts)
	t.span.EndProcess(outcome, t.fault)
}

// HopMeta returns the history of a record on one of the route's retry topics. The topic decides
// its step, and whatever the headers say leaves it within that step's attempts.
func (r *Route) HopMeta(rec *sarama.ConsumerMessage) header.Meta {
	m := header.Unknown(r.Topic)
	m.Group, m.OriginalTimestamp = r.Group, rec.Timestamp
	m.Read(rec.Headers)
	m.Step = r.step(rec.Topic)
	m.StepAttempt = min(max(m.StepAttempt, 1), r.Chain.Steps[m.Step].Attempts)
	return m
}

// FirstMeta returns the history of a record on the route's main topic that has had one attempt.
func (r *Route) FirstMeta(rec *sarama.ConsumerMessage) header.Meta {
	m := header.Unknown(rec.Topic)
	m.Group, m.OriginalPartition, m.OriginalOffset, m.OriginalTimestamp = r.Group, rec.Partition, rec.Offset, rec.Timestamp
	return m
}
