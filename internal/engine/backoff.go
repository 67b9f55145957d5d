package engine

import "time"

// A backoff is a part of a batch that waits to run again. It keeps its place in the order, and holds no slot.
type backoff struct {
	entries     []*entry
	wait        time.Duration // the longest that any of them needs
	timer       *time.Timer
	unavailable bool
	cause       string
}

// backOff sets aside the entries of a batch that are to run again. Those that wait for a dependency
// go apart from those that merely failed, except where the ordering ties them together.
func (p *Partition) backOff(batch []*entry, verdicts []verdict) {
	var tied map[*keyQueue]bool // under ByPartition every key is nil
	for i, e := range batch {
		if verdicts[i].unavailable && (e.key != nil || p.route.Ordering == ByPartition) {
			if tied == nil {
				tied = map[*keyQueue]bool{}
			}
			tied[e.key] = true
		}
	}
	var failed, unavailable backoff
	for i, e := range batch {
		v, b := verdicts[i], &failed
		if !v.retry {
			continue
		}
		if v.unavailable || tied[e.key] {
			b = &unavailable
		}
		e.own()
		b.entries, b.wait = append(b.entries, e), max(b.wait, v.wait)
		if v.unavailable || !b.unavailable {
			b.unavailable, b.cause = v.unavailable, e.trail.fault.Text
		}
	}
	for _, b := range []backoff{failed, unavailable} {
		if b.entries != nil && p.phase == live {
			p.sitOut(new(b))
		}
	}
}

func (p *Partition) sitOut(b *backoff) {
	p.backoffs[b] = struct{}{}
	b.timer = time.AfterFunc(b.wait, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.phase == live {
			delete(p.backoffs, b)
			p.scheduler.retries.Push(b.entries)
			p.schedule()
		}
	})
}
