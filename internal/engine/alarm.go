package engine

import (
	"log/slog"
	"time"
)

const (
	// tick is how often a busy partition marks and tidies up. An idle one sets no timer.
	tick = 100 * time.Millisecond
	// maxWait keeps sums of waits and instants from overflowing.
	maxWait = 50 * 365 * 24 * time.Hour
)

// The alarm is the one timer for records coming due, partial batches and ticks.
type alarm struct {
	timer  *time.Timer
	set    bool
	at     time.Duration
	ticked time.Duration
}

// reached reports whether the instant t has come, and sets the alarm for it if not.
func (p *Partition) reached(t time.Duration) bool {
	if t <= p.now {
		return true
	}
	if p.now = p.clock(); t <= p.now {
		return true
	}
	p.wakeAt(t)
	return false
}

// wakeAt has ring called at t or before.
func (p *Partition) wakeAt(t time.Duration) {
	a := &p.alarm
	if a.set && a.at <= t {
		return
	}
	a.set, a.at = true, t
	if a.timer == nil {
		a.timer = time.AfterFunc(t-p.clock(), p.ring)
	} else {
		a.timer.Reset(t - p.clock())
	}
}

// tickSoon makes sure of a tick, without reading the clock if one is coming.
func (p *Partition) tickSoon() {
	if a := &p.alarm; !a.set || a.at > p.now+tick {
		p.now = p.clock()
		p.wakeAt(p.now + tick)
	}
}

func (p *Partition) ring() {
	var stuck []int64
	p.mu.Lock()
	p.alarm.set, p.now = false, p.clock()
	if p.phase != closed {
		if p.now-p.alarm.ticked >= tick {
			stuck = p.tick()
		}
		p.schedule()
		if p.restless() {
			p.wakeAt(p.alarm.ticked + tick)
		}
		p.notify()
	}
	p.mu.Unlock()

	for _, offset := range stuck {
		if log := p.route.Log.rationed(aboutOddity); log != nil {
			log.LogAttrs(p.ctx, slog.LevelWarn, "handler is stuck: it ignores its timeout", coordinates(p.topic, p.id, offset)...)
		}
	}
}

// tick returns the offsets of the messages that are newly stuck.
func (p *Partition) tick() (stuck []int64) {
	p.alarm.ticked = p.now
	p.flush()
	in := &p.intake
	in.taken = [...]int64{0, in.taken[0], in.taken[1]}
	p.regulate()
	p.detachQueued()
	for i := range p.window.entries.Len() {
		e := *p.window.entries.At(i)
		if p.now-e.fetched < detachAfter {
			break
		}
		if e.state == waiting {
			e.own()
		}
	}
	for w := range p.timed {
		if !w.reported && w.stuck(p.now) {
			w.reported = true
			stuck = append(stuck, w.first)
		}
	}
	return stuck
}

// restless reports whether another tick has something to do.
func (p *Partition) restless() bool {
	in := &p.intake
	return p.unmarked || p.successes > 0 || len(p.timed) > 0 || p.phase == draining ||
		in.taken != [3]int64{} || in.bytes > 0 && p.alarm.ticked-in.received < detachAfter
}
