package pool

import "time"

// An outage is a lane's belief that its handler's dependency is down.
type outage struct {
	on      bool
	cause   string
	until   time.Time   // the earliest time for the next probe
	timer   *time.Timer // fires at until
	probing bool        // a probe is under way

	// answers counts the times that a message got another result after one said Unavailable.
	answers int
	// loner is the one message that has said Unavailable since the last answer without starting an outage.
	loner *Suspect
}

func (o *outage) mayProbe() bool { return !o.probing && !time.Now().Before(o.until) }

// A Suspect is what a lane remembers of a message that said Unavailable, to tell a dependency
// that is down from one that fails this message alone. The zero value is a message that never did.
type Suspect struct {
	seen    bool
	answers int // the outage's count at that time
	alone   bool
}

// alone notes that s said Unavailable, and reports whether only this message is failing. That is so once
// another message has had a different result, and stays so until a second message says Unavailable.
func (o *outage) alone(s *Suspect) bool {
	switch {
	case s.seen && s.answers < o.answers:
		s.alone = true
	case s.alone && (o.loner == nil || o.loner == s):
		o.loner = s
	default:
		s.alone = false
	}
	s.seen, s.answers = true, o.answers
	return s.alone
}

// Unavailable holds the lane for wait, unless the fault is the message's own.
// It reports whether that began an outage.
func (l *Lane) Unavailable(s *Suspect, wait time.Duration, cause string, probe bool) (began bool) {
	l.change(func() {
		o := &l.outage
		l.watching.Store(true)
		if probe {
			o.probing = false
		}
		if o.alone(s) && !o.on {
			return
		}
		began, o.on, o.cause = !o.on, true, cause
		if until := time.Now().Add(wait); until.After(o.until) {
			if o.timer != nil {
				o.timer.Stop()
			}
			o.until, o.timer = until, time.AfterFunc(wait, func() { l.change(func() {}) })
		}
	})
	return began
}

// Answered notes a result other than Unavailable. Only a probe's ends an outage, as other
// attempts began before it. It reports whether one ended.
func (l *Lane) Answered(probe bool) (ended bool) {
	if !l.watching.Load() {
		return false
	}
	l.change(func() {
		if o := &l.outage; probe || !o.on {
			ended = o.on
			*o = outage{answers: o.answers + 1, timer: o.timer}
			l.watching.Store(false)
		}
	})
	return ended
}

// PassProbe gives up a probe that had no result, for the next job to take.
func (l *Lane) PassProbe() {
	l.change(func() { l.outage.probing = false })
}

// ProbeNow makes an outage's next probe due.
func (l *Lane) ProbeNow() {
	l.change(func() { l.outage.until = time.Time{} })
}
