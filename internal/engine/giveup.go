package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/chain"
	"github.com/shunt/shunt/internal/header"
	"github.com/shunt/shunt/internal/offsets"
	"github.com/shunt/shunt/internal/park"
	"github.com/shunt/shunt/internal/telemetry"
)

// skipPatience is how long the dead letter of a seized message is tried again.
const skipPatience = 3 * time.Second

var errSkipped = errors.New("skipped by an operator")

// A skip is the giving up on a seized message. The message stays as it is until its dead letter is stored,
// so that it can wait on if that fails. The dead letter is made from a stand-in.
type skip struct {
	*Seizure
	standIn *entry
	until   time.Time
	outcome Outcome       // set before result is sent
	result  chan error    // nil once the message has been given up on
	erased  chan struct{} // closed once the lot, if it had the message, has stored that
}

// GiveUp ends the seized message as a permanent failure would, and releases the partition.
// After an error the message waits as before, though a dead letter of it may have been stored.
func (s *Seizure) GiveUp(ctx context.Context) error {
	defer s.Release()
	p, k := s.p, &skip{Seizure: s, until: time.Now().Add(skipPatience), result: make(chan error, 1), erased: make(chan struct{})}
	if err := k.makeStandIn(ctx); err != nil {
		return err
	}
	e, next := k.standIn, p.route.Chain.End()
	cause := errSkipped
	if last := e.trail.fault.Text; last != "" {
		cause = fmt.Errorf("%w; its last error: %s", errSkipped, last)
	}
	e.trail.fault, _ = p.inspect(cause)
	if e.trail.ctx == nil {
		if e.trail.ctx = p.ctx; p.route.Tracer != nil {
			e.trail.ctx = p.route.Tracer.Resume(p.ctx, e.Record, e.mark())
		}
	}
	p.change(func() { k.beginLocked(ctx, next) })
	if err := <-k.result; err != nil {
		return err
	}
	switch k.outcome {
	case Parked:
		next = chain.Next{Kind: chain.Stay, Topic: p.route.Chain.Parking().Parking}
	case Dropped:
		next = chain.Next{Kind: chain.Drop}
	default:
	}
	p.logFailure(e.offset, e.trail, next)
	select {
	case <-k.erased:
	case <-ctx.Done():
	}
	p.tell(e.trail.ctx, e, Failure{Err: cause, Attempts: e.trail.attempts, Next: next})
	return nil
}

// makeStandIn copies the message into an entry that is nowhere in the partition.
func (k *skip) makeStandIn(ctx context.Context) (err error) {
	p, e := k.p, new(entry)
	var read func(context.Context) (park.Copy, error)
	intercepted := true
	p.change(func() {
		at, ok := k.spotLocked()
		switch {
		case !ok:
			err = ErrStopped
		case at.entry != nil:
			e.Record, e.stored, e.Meta = detach(at.entry.Record), detach(at.entry.Stored()), at.entry.Meta
			if t := at.entry.trail; t != nil {
				e.trail = &trail{position: t.position, attempts: t.attempts, fault: t.fault, ctx: t.ctx}
			}
			if r := at.entry.recalled; r != nil {
				e.recalled, intercepted = &recalled{trace: r.trace}, r.begun
			}
		case at.queued != nil:
			e.Record, e.stored = at.queued.rec, at.queued.stored
		case at.isParked():
			e.recalled, read, intercepted = new(recalled), p.lot.Copy(at.parked.Ref), false
		default:
			e.Record, intercepted = k.unfetched, false
		}
	})
	if err == nil && read != nil {
		err = k.readParked(ctx, e, read)
	}
	if err != nil {
		return err
	}
	if !intercepted {
		p.intercept(e)
	}
	if history := new(header.Meta); e.Meta == nil && p.src.Policy.History(e.Stored(), history) {
		e.Meta = history
	}
	if t := p.trailOf(e); t.fault.Text == "" && e.Meta != nil {
		t.fault.Text = e.Meta.LastError
	}
	k.standIn, e.offset = e, e.Record.Offset
	return nil
}

func (k *skip) readParked(ctx context.Context, e *entry, read func(context.Context) (park.Copy, error)) (err error) {
	if k.copy, err = read(ctx); err != nil {
		return err
	}
	e.Record = &sarama.ConsumerMessage{Topic: k.p.src.Topic, Partition: k.p.src.Partition}
	if state := k.copy.Decode(e.Record); state != nil {
		k.p.resume(e, state)
	}
	return nil
}

// spotLocked returns where the seized message is, and false if the partition has closed, or an older message has come to share its origin.
func (k *skip) spotLocked() (spot, bool) {
	p := k.p
	if p.phase == closed {
		return spot{}, false
	}
	at := p.locateLocked(k.at)
	if rec := k.unfetched; at.state == settled && rec != nil {
		return spot{state: waiting, offset: rec.Offset}, rec.Offset >= p.intake.next && !p.inheritance.finished.Has(rec.Offset)
	}
	return at, at.state == waiting && k.has.same(at)
}

// beginLocked sends the dead letter, or with no DLQ ends the message at once.
func (k *skip) beginLocked(ctx context.Context, next chain.Next) {
	p, e := k.p, k.standIn
	switch {
	case p.phase != live:
		k.result <- ErrStopped
	case ctx.Err() != nil:
		k.result <- context.Cause(ctx)
	case next.Kind == chain.DeadLetter:
		f := p.newForward(e.trail.ctx, e, next)
		f.skip = k
		p.forwards.sent()
		p.route.Sender.Send(&f.request)
	case e.recalled != nil:
		k.endLocked(Parked)
	default:
		k.endLocked(Dropped)
	}
}

// published is the end of the dead letter's forward.
func (k *skip) published(f *forward, outcome Outcome, err error) {
	k.p.change(func() {
		if k.p.forwards.done(f.failing); outcome == Redeliver {
			k.result <- fmt.Errorf("its dead letter could not be stored in topic %q: %w", f.next.Topic, err)
		} else {
			k.endLocked(outcome)
		}
	})
}

// endLocked gives the message itself its outcome.
func (k *skip) endLocked(outcome Outcome) {
	p := k.p
	at, ok := k.spotLocked()
	if !ok {
		k.result <- ErrStopped
		return
	}
	if e := at.entry; e != nil {
		p.takeOutLocked(e)
		if t := e.trail; t != nil {
			t.fault = k.standIn.trail.fault
			t.end(outcome)
		}
	}
	if at.isParked() {
		k.endParkedLocked(at, outcome)
	} else {
		k.endRecordLocked(at, outcome)
	}
	k.releaseLocked()
	k.outcome = outcome
	k.result <- nil
}

func (k *skip) endParkedLocked(at spot, outcome Outcome) {
	p, ref, t := k.p, at.parked.Ref, k.standIn.trail
	if p.lot.Cut(); at.entry == nil {
		p.lot.Take(at.parked, k.copy)
	} else {
		p.recalls.end(at.entry)
	}
	state := p.stateOf(k.standIn, chain.Next{Kind: chain.Stay})
	if p.route.Tracer != nil {
		state.Trace = telemetry.Mark(t.ctx)
	}
	if p.lot.GiveUp(ref, state); outcome == Parked {
		p.lot.Return(ref)
	} else {
		p.lot.Settle(ref)
	}
	p.route.Count(outcome, 1)
	p.lot.Await(k)
}

// Stored implements park.Waiter.
func (k *skip) Stored() { close(k.erased) }

func (k *skip) endRecordLocked(at spot, outcome Outcome) {
	p := k.p
	close(k.erased)
	p.skipped = append(p.skipped, Skipped{offsets.WitnessOf(k.standIn.Stored()), outcome == Dropped})
	if at.entry != nil {
		p.settleLocked(at.entry, outcome)
		return
	}
	p.route.Count(outcome, 1)
	p.intake.remove(at.offset)
	p.inheritance.finish(at.offset)
}

// takeOutLocked removes an entry that is not running from wherever it waits for its turn. The rest of its backoff goes on at once.
func (p *Partition) takeOutLocked(e *entry) {
	if b := p.backoffs.of(e); b != nil {
		p.endBackoffLocked(b)
	}
	if found, alone := p.scheduler.removeRetry(e); found {
		if alone {
			p.brake.ended([]*entry{e})
		}
		p.scheduler.release(e)
		return
	}
	p.recalls.remove(e)
	p.scheduler.remove(e)
	p.delays.rework(p.route.Ordering, p.alarm.read(), func(other *entry) bool { return other != e })
}
