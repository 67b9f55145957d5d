package engine

import (
	"cmp"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/crash"
	"github.com/shunt/shunt/internal/header"
	"github.com/shunt/shunt/internal/park"
	"github.com/shunt/shunt/internal/telemetry"
)

const (
	// resendAfter is how often the DLQ is offered a parked message that is too large for it.
	resendAfter = time.Minute
	// watchFor is how long after a takeover parked messages stay under suspicion. One that has
	// killed the process was due then, and so is among the first to run.
	watchFor = 10 * time.Second
)

// A recalled is the entry of a parked message that is out of its lot. It is not in the window.
type recalled struct {
	entry
	record sarama.ConsumerMessage
	ref    park.Ref
	line   uint64
	trace  string // of its last failure
	early  bool   // it is under suspicion, and has had no verdict
	begun  bool   // a worker has had it
}

var spareRecalled = sync.Pool{New: func() any { return new(recalled) }}

// recalls keeps track of the recalled entries, and groups them into batches.
type recalls struct {
	skew time.Duration // from the alarm's epoch to the lot's

	next      []*entry // the batch being formed
	full      bool     // though it may have room
	out       int
	wentLast  bool                // the last new batch was one of these
	lingering map[*entry]struct{} // out after a verdict, and so with a trail to end
	unsent    map[park.Ref]error  // given up on, and too large for the DLQ

	inheritance inheritance // by the messages' numbers; its guard is read without the lock
	watchUntil  time.Duration
	early       int
}

func newRecalls(skew time.Duration, guard *crash.Guard, now time.Duration) recalls {
	return recalls{
		skew: skew, lingering: map[*entry]struct{}{}, unsent: map[park.Ref]error{},
		inheritance: newInheritance(nil, guard), watchUntil: now + watchFor,
	}
}

// take returns the next batch, in offset order, and reuses the memory of spent for the one after.
func (rs *recalls) take(spent []*entry) []*entry {
	batch := rs.next
	rs.next, rs.full = spent[:0], false
	if len(batch) > 1 {
		slices.SortFunc(batch, func(a, b *entry) int { return cmp.Compare(a.offset, b.offset) })
	}
	return batch
}

// linger notes that e stays out after a verdict.
func (rs *recalls) linger(e *entry) {
	rs.judged(e.recalled)
	rs.lingering[e] = struct{}{}
}

func (rs *recalls) judged(r *recalled) {
	if r.early {
		r.early, rs.early = false, rs.early-1
	}
}

// end lets go of e, which its lot has taken back.
func (rs *recalls) end(e *entry) {
	r := e.recalled
	rs.judged(r)
	if rs.out--; e.trail != nil {
		delete(rs.lingering, e)
	}
	*r = recalled{}
	spareRecalled.Put(r)
}

// unsentErr returns why some dead letter cannot be stored, or nil.
func (rs *recalls) unsentErr() error {
	for _, err := range rs.unsent {
		return err
	}
	return nil
}

// recallLocked forms a batch of the parked messages that are due, and reports whether there is one to go now.
func (p *Partition) recallLocked() bool {
	if p.lot == nil || p.phase != live {
		return false
	}
	rs := &p.recalls
	if due, ok := p.lot.NextDue(); ok && rs.skew+due <= p.alarm.now {
		p.lot.Wake()
	}
	if due, ok := p.lot.NextDue(); ok {
		p.alarm.wakeAt(rs.skew + due)
	}
	if rs.watchUntil > 0 && rs.early == 0 && p.alarm.now >= rs.watchUntil {
		rs.watchUntil = 0
		rs.inheritance.guard.Dismiss()
	} else if rs.watchUntil > p.alarm.now {
		p.alarm.wakeAt(rs.watchUntil)
	}

	for !rs.full && (rs.out < p.route.Prefetch || len(rs.next) == rs.out) {
		ref, ok := p.lot.Peek()
		if !ok {
			break
		}
		_, care := rs.inheritance.look(ref.Seq())
		if rs.full = care == crash.Isolated && len(rs.next) > 0; !rs.full {
			p.popLocked(ref, care)
		}
	}
	return len(rs.next) > 0 && p.scheduler.free()
}

// popLocked takes a message out of the lot, for the next batch or for the DLQ.
func (p *Partition) popLocked(ref park.Ref, care crash.Care) {
	rs, r := &p.recalls, spareRecalled.Get().(*recalled)
	state, line := p.lot.Pop(&r.record)
	r.record.Topic, r.record.Partition, r.ref, r.line = p.src.Topic, p.src.Partition, ref, line
	e := &r.entry
	e.Record, e.recalled, e.offset, e.care, e.detached = &r.record, r, r.record.Offset, care, true
	if rs.out++; state != nil {
		p.resume(e, state)
	}
	if state.Has(park.GivenUp) {
		p.resendLocked(e)
		return
	}
	if r.early = care != crash.None && p.alarm.now < rs.watchUntil; r.early {
		rs.early++
	}
	rs.next = append(rs.next, e)
	rs.full = care == crash.Isolated || len(rs.next) == p.route.BatchSize
}

// resume gives e the trail and the history that its state tells of, in the chain as it is now.
func (p *Partition) resume(e *entry, state *park.State) {
	last := len(p.route.Chain.Steps) - 1
	position := p.route.Chain.Nearest(state.Step, state.Attempt)
	if state.Step == park.ParkStep {
		position = p.route.Chain.Nearest(last, state.Attempt)
	} else if state.Step >= last {
		position.Attempt = 1
	}
	e.trail = &trail{position: position, attempts: state.Attempts, fault: telemetry.Fault{Text: state.Error}}
	if e.recalled.trace = state.Trace; !state.Has(park.Parked) {
		return
	}
	e.Meta = new(header.First(e.Record, p.route.Group))
	e.Meta.Attempts, e.Meta.LastError, e.Meta.NotBefore = state.Attempts, state.Error, state.FailedAt.Add(state.Wait)
	if position.Step == last {
		e.Meta.Step, e.Meta.StepAttempt = last, position.Attempt
	}
}

// resendLocked makes another try at the dead letter of a message that was given up on.
func (p *Partition) resendLocked(e *entry) {
	if p.route.Chain.DLQ == "" {
		p.lot.Postpone(e.recalled.ref, MaxWait)
		p.recalls.end(e)
		return
	}
	ctx := p.ctx
	if p.route.Tracer != nil {
		ctx = p.route.Tracer.Resume(ctx, e.Record, e.recalled.trace)
	}
	p.recalls.linger(e)
	p.sendLocked(e, p.newForward(ctx, e, p.route.Chain.End()))
}

// keepLocked gives the lot back a message whose dead letter is too large.
func (p *Partition) keepLocked(e *entry, cause error) {
	p.recalls.unsent[e.recalled.ref] = cause
	p.lot.Postpone(e.recalled.ref, p.route.Scale(resendAfter))
	p.recalls.end(e)
	p.route.Count(Parked, 1)
}

func (p *Partition) logKept(offset int64, cause string) {
	if log := p.route.Log.rationed(logAnomaly); log != nil {
		log.LogAttrs(p.ctx, slog.LevelError, "message is given up on but cannot be dead-lettered; it stays parked, and is not run again",
			append(p.at(offset), slog.String("error", cause))...)
	}
}

// beginRecalled does for a batch of parked messages what Take does for records as they arrive.
func (w *worker) beginRecalled() {
	p := w.p
	p.recalls.inheritance.guard.Arm(p.owned)
	for _, e := range w.batch {
		if !e.recalled.begun && len(p.route.Interceptors) > 0 {
			arrivals := []Arrival{{Record: detach(e.Record)}} // its bytes are the lot's
			p.route.Intercept(p.ctx, arrivals)
			e.Record, e.stored = arrivals[0].Record, arrivals[0].Stored
		}
		e.recalled.begun = true
	}
}
