package engine

import (
	"maps"
	"slices"
	"time"
)

// A backoff is a part of a batch that waits to run again. It keeps its place in the order, and holds no slot.
type backoff struct {
	entries []*entry
	wait    time.Duration // the longest that any of them needs
	hold    Hold          // what the status shows meanwhile
	cause   string
	own     bool // a handler has asked for the wait
	doomed  bool // one of them has only inline retries left
	fresh   bool // and has failed its first attempt
}

// A company says which entries of a batch wait together: those that merely failed, those that wait
// for a dependency, and those that were given a time of their own, by that time.
type company struct {
	unavailable bool
	own         bool
	wait        time.Duration // if own
}

// join returns the company for two entries that the ordering ties together.
func (c company) join(d company) company {
	if c.own || d.own {
		return company{own: true, wait: max(c.wait, d.wait)}
	}
	return company{unavailable: c.unavailable || d.unavailable}
}

func (v verdict) company() company {
	if v.own {
		return company{own: true, wait: v.wait}
	}
	return company{unavailable: v.retry == Unavailable}
}

// splitRetries returns the backoffs for those entries of a batch that are to run again.
// Each company goes apart from the others, except where the ordering ties their entries together.
func splitRetries(batch []*entry, verdicts []verdict, ordering Ordering) (split []*backoff) {
	tieOf := func(e *entry) uint64 {
		if ordering == ByPartition {
			return 1
		}
		return e.line(ordering)
	}
	tied := map[uint64]company{}
	for i, e := range batch {
		if verdicts[i].retry != Free {
			tied[tieOf(e)] = tied[tieOf(e)].join(verdicts[i].company())
		}
	}
	backoffs := map[company]*backoff{}
	for i, e := range batch {
		v := verdicts[i]
		if v.retry == Free {
			continue
		}
		c := v.company()
		if tie := tieOf(e); tie != 0 {
			c = tied[tie]
		}
		b := backoffs[c]
		if b == nil {
			b = &backoff{own: c.own}
			backoffs[c], split = b, append(split, b)
		}
		b.entries, b.wait = append(b.entries, e), max(b.wait, v.wait)
		b.doomed, b.fresh = b.doomed || v.doomed, b.fresh || v.doomed && e.trail.failures == 1
		if v.retry.outranks(b.hold) {
			b.hold, b.cause = v.retry, e.trail.fault.Text
		}
	}
	return split
}

// backoffs holds those that a partition is sitting out.
type backoffs map[*backoff]*time.Timer

// start has over called, on a goroutine of its own, when b has been waited out.
func (bs backoffs) start(b *backoff, over func(*backoff)) {
	for _, e := range b.entries {
		e.detach()
		e.retried = true
	}
	bs[b] = time.AfterFunc(b.wait, func() { over(b) })
}

// end removes b, and reports false if that has been done already.
func (bs backoffs) end(b *backoff) bool {
	timer, ok := bs[b]
	if ok {
		timer.Stop()
		delete(bs, b)
	}
	return ok
}

// all returns the backoffs, oldest message first.
func (bs backoffs) all() []*backoff {
	return slices.SortedFunc(maps.Keys(bs), func(a, b *backoff) int { return byOffset(a.entries[0], b.entries[0]) })
}

// of returns the backoff that e is in, or nil.
func (bs backoffs) of(e *entry) *backoff {
	for b := range bs {
		if slices.Contains(b.entries, e) {
			return b
		}
	}
	return nil
}

func (bs backoffs) stop() {
	for _, timer := range bs {
		timer.Stop()
	}
	clear(bs)
}

// telling returns the backoff that best explains a stall: of those with the highest hold, the one with the
// oldest message. With none it returns the zero backoff.
func (bs backoffs) telling() (best backoff) {
	for b := range bs {
		if b.hold.outranks(best.hold) || b.hold == best.hold && b.entries[0].offset < best.entries[0].offset {
			best = *b
		}
	}
	return best
}
