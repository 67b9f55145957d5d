package engine

import "log/slog"

// ring is called when the alarm goes off.
func (p *Partition) ring() {
	for _, offset := range p.wake() {
		if log := p.route.Log.rationed(logAnomaly); log != nil {
			log.LogAttrs(p.ctx, slog.LevelWarn, "handler is stuck: it ignores its timeout", p.at(offset)...)
		}
	}
}

// wake does what has come due, and returns the offsets of the messages that are newly stuck.
func (p *Partition) wake() (stuck []int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.phase == closed {
		return nil
	}
	if p.alarm.rang() {
		p.tallyLocked()
		p.intake.tick(p.alarm.now)
		p.window.detach(p.alarm.now)
		stuck = p.calls.newlyStuck(p.alarm.now)
	}
	p.scheduleLocked()
	if p.needsTickLocked() {
		p.alarm.wakeAt(p.alarm.ticked + tick)
	}
	p.notifyLocked()
	return stuck
}

func (p *Partition) needsTickLocked() bool {
	return p.successes > 0 || p.phase == draining || p.window.moved || p.calls.anyTimed() || p.intake.needsTick(p.alarm.ticked)
}
