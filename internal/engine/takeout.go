package engine

import (
	"slices"

	"github.com/shunt/shunt/internal/chain"
	"github.com/shunt/shunt/internal/offsets"
	"github.com/shunt/shunt/internal/telemetry"
)

// endLocked gives the message itself its outcome.
func (k *skip) endLocked(outcome Outcome) {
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
	if at.isParked() {
		k.endCopiesLocked(at, outcome)
	} else {
		k.endRecordLocked(at, outcome)
	}
	k.releaseLocked()
	k.outcome = outcome
	k.sendLocked(nil)
}

// endCopiesLocked ends a parked message, and the other deliveries of its record that a crash has left. Those need no dead letter.
func (k *skip) endCopiesLocked(at spot, outcome Outcome) {
	p, place := k.p, k.p.placeOf(k.standIn.offset)
	k.endParkedLocked(at, outcome)
	p.lot.Disown(k.copy)
	for twin, ok := p.lot.Find(place); ok && !twin.GivenUp() && twin.Is(k.copy); twin, ok = p.lot.Find(place) {
		if at = p.locateParkedLocked(twin); at.state != waiting {
			break
		}
		k.endParkedLocked(at, Canceled)
	}
	at = p.locateRecordLocked(place)
	if at.state == waiting && at.offset == place.Offset && p.lot.Disowned(at.record()) {
		k.endRecordLocked(at, Canceled)
	}
}

// leaveLocked takes the entry at a spot, if there is one, out of its turn, and ends its delivery.
func (k *skip) leaveLocked(at spot, outcome Outcome) {
	if e := at.entry; e != nil {
		if k.p.takeOutLocked(e); e.trail != nil {
			e.trail.fault = k.standIn.trail.fault
			e.trail.end(outcome)
		}
	}
}

func (k *skip) endParkedLocked(at spot, outcome Outcome) {
	p, ref := k.p, at.parked.Ref
	k.leaveLocked(at, outcome)
	if p.lot.Cut(); at.entry == nil {
		p.lot.Take(at.parked, k.copy)
	} else {
		p.recalls.end(at.entry)
	}
	state := p.stateOf(k.standIn, chain.Next{Kind: chain.Stay})
	if p.route.Tracer != nil {
		state.Trace = telemetry.Mark(k.standIn.trail.ctx)
	}
	if !at.parked.GivenUp() {
		p.lot.GiveUp(ref, state)
	}
	if inWindow, ok := at.parked.Waiter().(awaiting); ok {
		inWindow.e.drop = outcome == Dropped
	}
	if p.lot.AddedHere(ref) && k.standIn.offset >= p.frontLocked() {
		k.finishLocked(outcome)
	}
	if delete(p.letters.tooLarge, ref); outcome == Parked {
		p.lot.Return(ref)
	} else {
		p.lot.Settle(ref)
	}
	p.route.Count(outcome, 1)
}

func (k *skip) endRecordLocked(at spot, outcome Outcome) {
	p := k.p
	k.leaveLocked(at, outcome)
	if k.finishLocked(outcome); at.entry != nil {
		p.settleLocked(at.entry, outcome)
		return
	}
	p.route.Count(outcome, 1)
	p.intake.remove(at.offset)
	p.inheritance.finish(at.offset)
}

// finishLocked has the commit say that the message's record is finished. It must be known to be in the log that p reads.
func (k *skip) finishLocked(outcome Outcome) {
	k.p.skipped = append(k.p.skipped, Skipped{offsets.WitnessOf(k.standIn.Stored()), outcome == Dropped})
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
