package engine

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/chain"
	"github.com/shunt/shunt/internal/header"
	"github.com/shunt/shunt/internal/produce"
	"github.com/shunt/shunt/internal/telemetry"
)

// shortError is how much error text a record keeps when it is otherwise too large.
const shortError = 32

// forwardSize is about the memory that a forward adds to its record's.
const forwardSize = 512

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
	meta       header.Meta
	arrival    chain.Position // of the hop that delivered it, if any
	cut        bool           // the error text is shortened
	failing    bool

	ctx  context.Context // holds the record's trace
	span telemetry.Span
}

func (w *worker) newForward(e *entry, next chain.Next) *forward {
	p, rec := w.p, e.original()
	f := &forward{p: p, entry: e, offset: e.offset, trail: e.trail, next: next, ctx: w.ctx}
	if e.Meta != nil {
		f.meta = *e.Meta
	} else {
		f.meta = p.route.FirstMeta(rec)
	}
	if p.route.Batched && p.route.Tracer != nil {
		f.ctx = p.route.Tracer.Extract(w.ctx, e.Record) // the batch's span stands in where the record has no trace
	}

	f.arrival = chain.Position{Step: f.meta.Step, Attempt: f.meta.StepAttempt}
	f.key, f.value = rec.Key, rec.Value
	f.request = produce.Request{Owner: f, Meta: &f.meta}
	msg := &f.request.Message
	if msg.Value = &f.value; f.key != nil {
		msg.Key = &f.key
	}
	for i, h := range rec.Headers {
		if header.IsUser(h.Key) {
			msg.Headers = append(slices.Grow(msg.Headers, len(rec.Headers)-i), *h)
		}
	}
	f.address()
	return f
}

// address readies the request for f.next.
func (f *forward) address() {
	r, m, msg, now := f.p.route, &f.meta, &f.request.Message, time.Now()
	m.Group, m.Attempts, m.LastError = r.Group, f.trail.attempts, f.trail.fault.Text
	if f.cut {
		m.LastError = header.Cut(m.LastError, shortError)
	}
	if f.next.Kind == chain.Hop {
		m.Step, m.StepAttempt = f.next.Position.Step, f.next.Position.Attempt
		m.NotBefore, m.FailedAt = now.Add(r.Scale(f.next.Wait)), time.Time{}
	} else {
		m.Step, m.StepAttempt, m.FailedAt = f.arrival.Step, f.arrival.Attempt, now
	}
	msg.Topic, msg.Timestamp = f.next.Topic, now
	if r.Tracer != nil {
		f.span = r.Tracer.Send(f.ctx, msg)
	}
}

// detach copies the record out of its fetch, as it may have to wait for long.
func (f *forward) detach() {
	f.key, f.value = bytes.Clone(f.key), bytes.Clone(f.value)
	for i, h := range f.request.Message.Headers {
		f.request.Message.Headers[i] = sarama.RecordHeader{Key: bytes.Clone(h.Key), Value: bytes.Clone(h.Value)}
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
		f.detach()
	}
	f.request.Message.Timestamp = time.Now() // retention counts from it, and a topic may refuse an old one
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
