package engine

import (
	"slices"

	"github.com/shunt/shunt/internal/chain"
	"github.com/shunt/shunt/internal/offsets"
	"github.com/shunt/shunt/internal/telemetry"
)

// endLocked gives the message itself its outcome.
func (k *skip) endLocked(outcome Outcome) {
	p := k.p
	at, ok := k.spotLocked()
	switch {
	case !ok && outcome == DeadLettered:
		k.sendLocked(errLetterLate)
		return
	case !ok:
		k.sendLocked(ErrStopped)
		return
	case outcome == Parked && at.parked.Waiter() != nil:
		outcome = Dropped // the parking topic does not have it, and the commit has yet to pass its record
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
	k.sendLocked(nil)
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
	if !at.parked.GivenUp() {
		p.lot.GiveUp(ref, state)
	}
	if inWindow, ok := at.parked.Waiter().(awaiting); ok {
		inWindow.e.drop = outcome == Dropped
	}
	if p.lot.Disown(ref) && k.standIn.offset >= p.frontLocked() {
		p.skipped = append(p.skipped, Skipped{offsets.WitnessOf(k.standIn.Stored()), outcome == Dropped})
	}
	if delete(p.letters.tooLarge, ref); outcome == Parked {
		p.lot.Return(ref)
	} else {
		p.lot.Settle(ref)
	}
	p.route.Count(outcome, 1)
	p.lot.Await(k.erased)
}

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

// takeOutLocked removes an entry that is not running from wherever it waits for its turn.
func (p *Partition) takeOutLocked(e *entry) {
	if b := p.backoffs.of(e); b != nil && p.endsWith(b, e) {
		p.endBackoffLocked(b)
	} else if b != nil {
		b.entries = without(b.entries, e)
		p.scheduler.release(e)
		return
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

// endsWith reports whether the rest of a backoff goes on at once when e leaves it. That must neither use up
// an attempt that they could run out of, nor cut short a wait that they have asked for.
func (p *Partition) endsWith(b *backoff, e *entry) bool {
	return p.route.Chain.Endless() && !b.doomed && !b.own ||
		!slices.ContainsFunc(b.entries, func(other *entry) bool { return other != e && !other.trail.follows })
}
