package engine

import (
	"time"

	"github.com/shunt/shunt/internal/crash"
)

// After a takeover, parked messages stay under suspicion for at least watchFor, and until the lines that were due
// have each had a turn, or watchLines of them. One that has killed the process was due then, and is among the first.
const (
	watchFor   = 10 * time.Second
	watchLines = 4096
)

// A watch ends the suspicion that a partition's parked messages are under.
type watch struct {
	inheritance // by the messages' numbers; its guard is read without the lock

	until    time.Duration // 0 once it is over
	lines    int           // that have yet to have their turn
	lastLine uint64
	early    int // suspects that are out, and have had no verdict
}

func newWatch(guard *crash.Guard, dueLines int, now time.Duration) watch {
	return watch{inheritance: newInheritance(nil, guard), until: now + watchFor, lines: min(dueLines, watchLines)}
}

// check ends the suspicion if its time has come, or else sees to it that the alarm rings.
func (w *watch) check(a *alarm) {
	if w.until > a.now {
		a.wakeAt(w.until)
	} else if w.until > 0 && w.lines == 0 && w.early == 0 {
		w.until = 0
		w.guard.Dismiss()
	}
}

// popped notes that r is out of its lot.
func (w *watch) popped(r *recalled, now time.Duration) {
	if r.early = r.care != crash.None && (now < w.until || w.lines > 0); r.early {
		w.early++
	}
	if w.lines > 0 && r.line != w.lastLine {
		w.lines, w.lastLine = w.lines-1, r.line
	}
}

// judged notes that r has had a verdict.
func (w *watch) judged(r *recalled) {
	if r.early {
		r.early, w.early = false, w.early-1
	}
}
