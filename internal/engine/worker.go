package engine

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/header"
	"github.com/shunt/shunt/internal/telemetry"
)

// quantum is how long a worker keeps its slot while others wait for one. Handing it on after
// every message would cost a quick handler more than it takes itself.
const quantum = 50 * time.Microsecond

// A worker is one turn of a partition in a slot.
type worker struct {
	p     *Partition
	probe bool // this turn is a probe that has no result yet

	batch      []*entry
	deliveries []*Delivery   // of batch
	metas      []header.Meta // of batch in a replay, where none is needed after its one attempt
	verdicts   []verdict     // on batch; empty if all succeeded

	// The attempt under way.
	calling bool
	ctx     context.Context    // the handler's, less its timeout
	cancel  context.CancelFunc // of the timeout
	span    telemetry.Span     // of a batch
	began   time.Duration

	inflight int           // as counted in the metrics
	arrived  time.Duration // when the turn began, or a little before

	// For ticks to read under the lock, if there is a timeout.
	first    int64
	deadline time.Duration
	reported bool
}

var workers = sync.Pool{New: func() any { return new(worker) }}

// Work implements pool.Job. It runs batches until there are none, or the slot is wanted elsewhere.
func (p *Partition) Work(probe bool) {
	w := workers.Get().(*worker)
	w.p, w.probe = p, probe
	defer func() {
		if w.calling { // the handler panicked or called runtime.Goexit
			w.conclude(w.crashed(recover()))
			p.mu.Lock()
			w.record()
		}
		w.leave()
	}()

	p.mu.Lock()
	p.submitted, w.arrived = false, p.now
	for w.take() {
		p.mu.Unlock()
		w.conclude(w.call())
		p.mu.Lock()
		w.record()
		if probe || w.shouldYield() {
			break
		}
	}
}

// take makes the next batch w's, if one may run.
func (w *worker) take() bool {
	p, s := w.p, &w.p.scheduler
	if !p.mayStart() || p.route.Lane.Holds(w.probe) {
		return false
	}
	// Retries are older and go first, but a probe prefers a message that has not been tried,
	// so that one which always fails cannot keep an outage going.
	switch fresh := len(s.next) == s.size || p.form(); {
	case fresh && (w.probe || s.retries.Len() == 0):
		w.batch = s.take(w.batch)
	case s.retries.Len() > 0:
		w.batch = append(w.batch[:0], s.retries.Pop()...)
	default:
		return false
	}

	w.deliveries = w.deliveries[:0]
	for _, e := range w.batch {
		e.state = running
		w.deliveries = append(w.deliveries, &e.Delivery)
	}
	p.running += len(w.batch)
	p.started = max(p.started, w.batch[len(w.batch)-1].offset)
	if timeout := p.route.Timeout; timeout > 0 {
		p.now = p.clock()
		w.first, w.deadline, w.reported = w.batch[0].offset, p.now+min(timeout, maxWait), false
		p.timed[w] = struct{}{}
	}
	if s.ordering != ByPartition {
		p.schedule()
	}
	if p.intake.paused {
		p.regulate()
	}
	p.tickSoon()
	p.startedAt = p.now
	return true
}

// call makes one attempt at the batch.
func (w *worker) call() error {
	p, r := w.p, w.p.route
	if p.step >= 0 {
		for _, e := range w.batch {
			if e.Meta == nil {
				e.Meta = new(r.HopMeta(e.original()))
			}
		}
	} else if p.src.Replay != nil {
		w.metas = slices.Grow(w.metas[:0], len(w.batch))[:len(w.batch)]
		for i, e := range w.batch {
			w.metas[i], e.Meta = p.src.Replay.Meta(e.Record), &w.metas[i]
		}
	}
	w.ctx = p.ctx
	if r.Tracer != nil {
		w.startSpan()
	}
	ctx := w.ctx
	if r.Timeout > 0 {
		ctx, w.cancel = context.WithTimeout(ctx, r.Timeout) //nolint:gosec // conclude cancels it, after a panic too
	}
	if r.Metrics != nil {
		r.Metrics.InFlight(len(w.batch) - w.inflight)
		w.inflight, w.began = len(w.batch), p.clock()
	}
	w.calling = true
	err := r.Handler(ctx, w.deliveries)
	w.calling = false
	return err
}

// startSpan starts a span for each call of a batch handler, and otherwise for the delivery,
// which may last through several calls.
func (w *worker) startSpan() {
	p := w.p
	if p.route.Batched {
		recs := make([]*sarama.ConsumerMessage, len(w.batch))
		for i, e := range w.batch {
			recs[i] = e.Record
		}
		w.ctx, w.span = p.route.Tracer.ProcessBatch(p.ctx, recs)
		first := p.trailOf(w.batch[0])
		w.span.Position(first.position.Step, first.attempts+1)
		return
	}
	t := p.trailOf(w.batch[0])
	if t.ctx == nil {
		t.ctx, t.span = p.route.Tracer.Process(p.ctx, w.batch[0].Record)
	}
	w.ctx = t.ctx
}

// record acts on the verdicts, under the lock.
func (w *worker) record() {
	p := w.p
	p.running -= len(w.batch)
	if p.route.Timeout > 0 {
		delete(p.timed, w)
	}
	if len(w.verdicts) == 0 {
		for _, e := range w.batch {
			p.scheduler.release(e)
			p.settle(e, telemetry.Success)
		}
	} else {
		p.apply(w.batch, w.verdicts)
		clear(w.verdicts)
		w.verdicts = w.verdicts[:0]
	}
}

func (w *worker) shouldYield() bool {
	if !w.p.route.Lane.Contended() {
		return false
	}
	w.p.now = w.p.clock()
	return w.p.now-w.arrived >= quantum
}

// stuck reports whether the handler has outlived its timeout by more than it should need to return.
func (w *worker) stuck(now time.Duration) bool {
	return now-w.deadline >= min(w.p.route.Timeout, time.Second)
}

// leave ends the turn, and releases the lock.
func (w *worker) leave() {
	p := w.p
	p.progressed()
	p.mu.Unlock()
	if w.probe {
		p.route.Lane.PassProbe()
	}
	p.route.Metrics.InFlight(-w.inflight)
	clear(w.batch[:cap(w.batch)])
	clear(w.deliveries[:cap(w.deliveries)])
	*w = worker{batch: w.batch[:0], deliveries: w.deliveries[:0], metas: w.metas, verdicts: w.verdicts}
	workers.Put(w)
}

// progressed follows up on records that have settled.
func (p *Partition) progressed() {
	if p.phase == closed {
		return
	}
	p.regulate()
	p.schedule()
	if !p.submitted && p.running == 0 && p.publishing == p.failing {
		p.flush()
	} else {
		p.tickSoon()
	}
	p.notify()
}
