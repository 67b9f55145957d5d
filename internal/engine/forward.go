package engine

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/chain"
	"github.com/shunt/shunt/internal/header"
	"github.com/shunt/shunt/internal/produce"
	"github.com/shunt/shunt/internal/telemetry"
)

// shortError is how much error text a record keeps when it is otherwise too large.
const shortError = 32

// A forward is a record on its way to a retry topic or the DLQ. It settles its entry when the
// broker has stored it. After it is sent, only the producer's goroutine uses it.
type forward struct {
	request produce.Request
	p       *Partition
	entry   *entry // valid under the lock, until the partition closes
	offset  int64
	trail   *trail
	next    chain.Next

	key, value sarama.ByteEncoder
	headers    []sarama.RecordHeader // the user's
	meta       header.Meta           // as delivered
	cut        bool                  // the error text is shortened
	failing    bool

	ctx  context.Context // holds the record's trace
	span telemetry.Span
}

func (w *worker) newForward(e *entry, next chain.Next) *forward {
	p, rec := w.p, e.Record
	f := &forward{p: p, entry: e, offset: e.offset, trail: e.trail, next: next, ctx: w.ctx}
	if e.Meta != nil {
		f.meta = *e.Meta
	} else {
		f.meta = p.route.FirstMeta(rec)
	}
	if p.route.Batched && p.route.Tracer != nil {
		f.ctx = p.route.Tracer.Extract(w.ctx, rec) // the batch's span stands in where the record has no trace
	}

	buf := newBuffer(rec) // a publish can wait for long, like the records that are detached
	f.key, f.value = buf.copy(rec.Key), buf.copy(rec.Value)
	f.headers = make([]sarama.RecordHeader, 0, len(rec.Headers)+header.Count)
	for _, h := range rec.Headers {
		if header.IsUser(h.Key) {
			f.headers = append(f.headers, buf.header(h))
		}
	}
	f.address()
	return f
}

// address makes the request for f.next.
func (f *forward) address() {
	r, now := f.p.route, time.Now()
	m := f.meta
	m.Group, m.Attempts, m.LastError, m.FailedAt = r.Group, f.trail.attempts, f.trail.fault.Text, time.Time{}
	if f.cut {
		m.LastError = header.Cut(m.LastError, shortError)
	}
	if f.next.Kind == chain.Hop {
		m.Step, m.StepAttempt, m.NotBefore = f.next.Position.Step, f.next.Position.Attempt, now.Add(r.Scale(f.next.Wait))
	} else {
		m.FailedAt = now
	}

	msg := &f.request.Message
	*msg = sarama.ProducerMessage{Topic: f.next.Topic, Value: &f.value, Headers: m.Append(f.headers), Timestamp: now}
	if f.key != nil {
		msg.Key = &f.key
	}
	f.request.Owner = f
	if r.Tracer != nil {
		f.span = r.Tracer.Send(f.ctx, msg)
	}
}

func (f *forward) outcome() telemetry.Outcome {
	if f.next.Kind == chain.Hop {
		return telemetry.Retried
	}
	return telemetry.DeadLettered
}

// Retry implements produce.Owner: a publish is retried for as long as handlers may run.
func (f *forward) Retry(err error) bool {
	p := f.p
	if !f.failing {
		p.route.Metrics.Published(f.outcome(), true)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.publishErr = err
	if !f.failing {
		f.failing = true
		p.failing++
		p.progressed()
	}
	return p.phase < halted
}

// Done implements produce.Owner.
func (f *forward) Done(err error) {
	p := f.p
	f.span.EndSend(&f.request.Message, err)
	if err == nil || !f.failing {
		p.route.Metrics.Published(f.outcome(), err != nil)
	}
	outcome := f.outcome()
	switch {
	case errors.Is(err, produce.ErrTooLarge) && p.ctx.Err() == nil:
		if f.reroute() {
			p.route.Sender.Send(&f.request)
			return
		}
		outcome = telemetry.Dropped
	case err != nil:
		outcome = telemetry.Redeliver
	}

	p.mu.Lock()
	p.publishing--
	if f.failing {
		p.failing--
	}
	// Once the partition has closed, its next owner delivers the record again.
	settles := outcome != telemetry.Redeliver && p.phase != closed
	if settles {
		p.settle(f.entry, outcome)
	}
	p.progressed()
	p.mu.Unlock()
	if settles {
		f.trail.end(outcome)
	}
}

// reroute finds another way for a record that is too large, and reports false if there is none.
func (f *forward) reroute() bool {
	p := f.p
	if f.cut = !f.cut && len(f.trail.fault.Text) > shortError; !f.cut {
		if log := p.route.Log.rationed(aboutOddity); log != nil {
			log.LogAttrs(p.ctx, slog.LevelWarn, "record is too large to forward",
				append(coordinates(p.topic, p.id, f.offset), slog.String("to", f.next.Topic))...)
		}
		if f.next = p.route.Chain.Instead(f.next); f.next.Kind == chain.Drop {
			p.logFailure(f.offset, f.trail, f.next)
			return false
		}
	}
	f.address()
	return true
}
