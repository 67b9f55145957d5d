package engine

import "time"

// scheduleLocked asks for a slot if there is something to run. A worker that takes a batch calls it
// too, so workers are added one by one for as long as each finds work left over.
func (p *Partition) scheduleLocked() {
	if p.runnableLocked() && !p.submitted {
		p.submitted = true
		p.route.Lane.Submit(p)
	}
}

// runnableLocked forms the next batch, and reports whether it, or a retry, lacks only a slot.
func (p *Partition) runnableLocked() bool {
	return p.mayStartLocked() && (p.formLocked() || p.scheduler.hasRetry()) && p.alarm.reached(p.tokensAt)
}

// mayStartLocked reports whether handlers may start. Work that cannot be committed would be done twice,
// so a failing commit stops them, except in a drain, which only finishes what was begun.
func (p *Partition) mayStartLocked() bool {
	return p.phase == live && p.outside.commitErr == nil || p.phase == draining
}

// heldLocked reports whether p or its lane forbids a worker to call the handler now.
func (p *Partition) heldLocked(probe bool) bool {
	return !p.mayStartLocked() || p.route.Lane.Holds(probe)
}

// formLocked fills the next batch from the records that are due, and reports whether it should go now.
func (p *Partition) formLocked() bool {
	s := &p.scheduler
	for s.wants() && p.phase == live && !p.windowFullLocked() {
		q := p.intake.first()
		if q == nil || !p.alarm.reached(q.due) {
			break
		}
		finished, care := p.inheritance.look(q.rec.Offset)
		if !s.fits(care) {
			break
		}
		if e := p.window.push(p.intake.pop()); finished {
			p.skipLocked(e)
		} else {
			e.care = care
			s.add(e)
		}
	}
	if s.full() || s.formed() == 0 {
		return s.full()
	}
	// A partial batch waits only while more records can reach it.
	cannotGrow := s.idle() && (p.windowFullLocked() || p.intake.starved())
	return p.phase == draining || cannotGrow || p.alarm.reached(s.since+min(p.route.BatchWait, MaxWait))
}

// skipLocked settles a record that an earlier owner has finished. It keeps a place in the window like
// any other, or each restart would let the partition run a further prefetch ahead.
func (p *Partition) skipLocked(e *entry) {
	p.intake.charge(-e.size)
	p.window.settle(e, false)
	p.intake.regulate()
}

func (p *Partition) windowFullLocked() bool {
	return p.window.len() >= p.route.Prefetch || p.forwards.full()
}

// takeLocked returns the batch to run now, in the memory of spent. It is empty if none may run.
func (p *Partition) takeLocked(spent []*entry, probe bool) []*entry {
	s := &p.scheduler
	if p.heldLocked(probe) {
		return spent[:0]
	}
	// Retries are older and go first, but a probe prefers a message that has not been tried,
	// so that one which always fails cannot keep an outage going.
	switch fresh := s.full() || p.formLocked(); {
	case fresh && (probe || !s.hasRetry()):
		if p.route.Limiter == nil || p.takeTokensLocked(s.formed()) {
			return s.take(spent)
		}
	case s.hasRetry():
		if p.route.Limiter == nil || p.takeTokensLocked(s.retrySize()) {
			return s.takeRetry(spent)
		}
	}
	return spent[:0]
}

// takeTokensLocked takes n tokens from the route's limiter, or else notes when to ask again. Taking them
// any earlier would spend the rate on messages that wait for their key, and let those run in a burst.
func (p *Partition) takeTokensLocked(n int) bool {
	limiter, now := p.route.Limiter, time.Now()
	if limiter.AllowN(now, n) {
		return true
	}
	wait := (float64(n) - limiter.TokensAt(now)) / float64(limiter.Limit()) * float64(time.Second)
	p.tokensAt = p.alarm.read() + time.Duration(min(wait, float64(time.Second))) + 1
	return false
}

// retry is called when a backoff is over.
func (p *Partition) retry(b *backoff) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.backoffs.end(b) {
		p.scheduler.retry(b.entries)
		p.scheduleLocked()
	}
}
