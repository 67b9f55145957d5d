package engine

import "time"

// A backoff is a part of a batch that waits to run again. It keeps its place in the order, and holds no slot.
type backoff struct {
	entries []*entry
	wait    time.Duration // the longest that any of them needs
	hold    Hold          // what the status shows meanwhile
	cause   string
}

// splitRetries returns the backoffs for those entries of a batch that are to run again. The ones that wait
// for a dependency go apart from the ones that merely failed, except where the ordering ties them together.
func splitRetries(batch []*entry, verdicts []verdict, ordering Ordering) (split []*backoff) {
	var tied map[*keyQueue]bool // under ByPartition every key is nil
	for i, e := range batch {
		if verdicts[i].retry == Unavailable && (e.key != nil || ordering == ByPartition) {
			if tied == nil {
				tied = map[*keyQueue]bool{}
			}
			tied[e.key] = true
		}
	}
	var failed, unavailable backoff
	for i, e := range batch {
		v, b := verdicts[i], &failed
		if v.retry == Free {
			continue
		}
		if v.retry == Unavailable || tied[e.key] {
			b = &unavailable
		}
		b.entries, b.wait = append(b.entries, e), max(b.wait, v.wait)
		if !b.hold.outranks(v.retry) {
			b.hold, b.cause = v.retry, e.trail.fault.Text
		}
	}
	for _, b := range []backoff{failed, unavailable} {
		if b.entries != nil {
			split = append(split, new(b))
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
	}
	bs[b] = time.AfterFunc(b.wait, func() { over(b) })
}

// end removes b, and reports false if stop has done so already.
func (bs backoffs) end(b *backoff) bool {
	_, ok := bs[b]
	delete(bs, b)
	return ok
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
