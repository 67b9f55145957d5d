package engine

import "time"

const (
	// brakeAt is how many batches must be on their way to being given up on, with no success between, to stop the others.
	brakeAt = 64
	// brakedPace is how often a new batch starts meanwhile.
	brakedPace = time.Second
)

// A brake keeps an outage from using up the chains of a whole backlog. It counts the batches that
// have failed since the last success, and have only inline retries left.
type brake struct {
	streak  int // names the time since the last success; a trail that counts has it too
	waiting int
	nextAt  time.Duration // when a new batch may start, if it is on
}

func newBrake() brake { return brake{streak: 1} }

func (b *brake) on() bool { return b.waiting >= brakeAt }

func (b *brake) succeeded() {
	if b.waiting > 0 {
		b.streak, b.waiting = b.streak+1, 0
	}
}

// ended is told of each batch that has had a result other than plain success, before add is.
func (b *brake) ended(batch []*entry) {
	if t := batch[0].trail; t != nil && t.streak == b.streak {
		b.waiting--
	}
}

// add counts a backoff if it is to, and reports whether that has put the brake on.
func (b *brake) add(waits *backoff, now time.Duration) bool {
	counts := waits.doomed && (waits.fresh || waits.entries[0].trail.streak == b.streak)
	for _, e := range waits.entries {
		if e.trail.streak = 0; counts {
			e.trail.streak = b.streak
		}
	}
	if !counts {
		return false
	}
	b.waiting++
	if !waits.fresh || b.waiting != brakeAt {
		return false
	}
	b.started(now)
	return true
}

func (b *brake) started(now time.Duration) { b.nextAt = now + brakedPace }
