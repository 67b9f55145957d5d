package park

// A purpose is a reason to keep a body in memory. Its value is how many eighths of the partition's
// share may be in use for it to be kept, so that each leaves room for the more urgent ones.
type purpose int64

const (
	laterBodies purpose = 1 // it is behind another
	firstBodies purpose = 2 // it is the first of its line
	nextBodies  purpose = 3 // its line is due, or catching up
	dueBodies   purpose = 4 // it is being read, and its line cannot run without it
	allBodies   purpose = 8
)

func (l *Lot) limit(p purpose) int64 { return l.host.Share() / int64(allBodies) * int64(p) }

// cache makes the lot answer for the memory of b.
func (l *Lot) cache(b *body) {
	if !b.cached {
		b.cached = true
		l.charge(b.size())
	}
}

func (l *Lot) charge(bytes int64) {
	l.cached += bytes
	l.host.Charge(bytes)
}

func (l *Lot) unpin(m *message) {
	m.body.pins--
	l.tidy(m)
}

// tidy lets go of the body of m, unless that is needed or there is room for it.
func (l *Lot) tidy(m *message) {
	b := m.body
	if b == nil || b.pins > 0 || b.waiter != nil {
		return
	}
	if k := b.line; m.turn == waiting {
		reachable := k.unread == nil || m.seq < k.unread.seq
		switch {
		case l.cached <= l.limit(laterBodies), m == k.head && l.cached <= l.limit(firstBodies):
			return
		case reachable && k.stage != asleep && l.cached <= l.limit(nextBodies):
			return
		case reachable:
			k.unread = m
		}
	}
	if m.body = nil; b.cached {
		l.charge(-b.size())
	}
}

// Fit lets go of bodies if the partition's share has shrunk, as it does when the member gains partitions.
func (l *Lot) Fit() {
	share := l.host.Share()
	if share >= l.share || l.cached <= l.limit(nextBodies) {
		l.share = max(l.share, share)
		return
	}
	l.share = share
	for _, k := range l.lines {
		for m := k.head; m != nil; m = m.next {
			l.tidy(m)
		}
	}
}

// shed tidies up after a line that has gone to sleep.
func (l *Lot) shed(k *line) {
	for m, end := k.head.next, k.unread; m != nil && m != end && l.cached > l.limit(laterBodies); m = m.next {
		l.tidy(m)
	}
	l.tidy(k.head)
}
