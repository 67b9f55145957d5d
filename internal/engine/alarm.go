package engine

import "time"

const (
	// tick is how often a busy partition counts and tidies up. An idle one sets no timer.
	tick = 100 * time.Millisecond
	// MaxWait is the longest wait that counts in full. It keeps sums of waits and instants from overflowing.
	MaxWait = 50 * 365 * 24 * time.Hour
)

// An alarm is a partition's clock, and its one timer for records coming due, partial batches and ticks.
// An instant is a duration since the epoch, which is cheaper to read than time.Now.
type alarm struct {
	epoch time.Time
	ring  func() // called on a goroutine of its own, which must call rang

	now    time.Duration // the last reading of the clock
	ticked time.Duration
	timer  *time.Timer
	set    bool
	at     time.Duration
}

// read brings now up to date, and returns it.
func (a *alarm) read() time.Duration {
	a.now = time.Since(a.epoch)
	return a.now
}

// reached reports whether the instant t has come, and sets the alarm for it if not.
func (a *alarm) reached(t time.Duration) bool {
	if t <= a.now || t <= a.read() {
		return true
	}
	a.wakeAt(t)
	return false
}

// wakeAt has ring called at t or before.
func (a *alarm) wakeAt(t time.Duration) {
	if a.set && a.at <= t {
		return
	}
	a.set, a.at = true, t
	if a.timer == nil {
		a.timer = time.AfterFunc(t-time.Since(a.epoch), a.ring)
	} else {
		a.timer.Reset(t - time.Since(a.epoch))
	}
}

// tickSoon makes sure of a tick, without reading the clock if one is coming.
func (a *alarm) tickSoon() {
	if !a.set || a.at > a.now+tick {
		a.wakeAt(a.read() + tick)
	}
}

// rang notes that the alarm has gone off, and reports whether it is time for a tick.
func (a *alarm) rang() (ticks bool) {
	a.set = false
	if a.read()-a.ticked < tick {
		return false
	}
	a.ticked = a.now
	return true
}

func (a *alarm) stop() {
	if a.timer != nil {
		a.timer.Stop()
	}
}
