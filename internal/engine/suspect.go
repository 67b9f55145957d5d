package engine

import (
	"errors"
	"time"

	"github.com/shunt/shunt/internal/crash"
	"github.com/shunt/shunt/internal/offsets"
)

// announceAgainAfter is how long a batch waits if the guard has put it off.
const announceAgainAfter = time.Second

var errHeldMeanwhile = errors.New("the topic was held while the message waited to be run with care")

// announce readies the attempt at a batch that may kill the process. If the handler is not to be
// called, it reaches the verdicts and reports false.
func (w *worker) announce() bool {
	p := w.p
	guard, at := p.suspicionOf(w.batch)
	var err error
	w.announced, err = guard.Begin(p.ctx, at, w.batch[0].offset, &w.seat)
	switch {
	case err == nil && w.goAhead():
		return true
	case err == nil:
		w.announced.End(crash.CutShort)
		w.putOff(BackingOff, errHeldMeanwhile)
	case errors.Is(err, crash.ErrBlamed):
		w.prepare()
		fault, mark := p.inspect(&MarkedError{Err: err, Advice: Crash})
		w.verdicts = append(w.verdicts, w.fail(w.batch[0], fault, mark))
		w.span.EndProcess(string(Failed), fault)
	case errors.Is(err, crash.ErrTooSoon), errors.Is(err, crash.ErrCrowded):
		w.putOff(Isolating, err)
	default:
		w.putOff(CommitFailing, err)
	}
	return false
}

// suspicionOf returns the guard that watches a batch, and the numbers by which it knows the messages.
func (p *Partition) suspicionOf(batch []*entry) (*crash.Guard, offsets.Set) {
	guard, at := p.inheritance.guard, make(offsets.Set, len(batch))
	for i, e := range batch {
		number := e.offset
		if e.recalled != nil {
			guard, number = p.recalls.watch.guard, e.recalled.ref.Seq()
		}
		at[i] = offsets.Range{From: number, To: number + 1}
	}
	return guard, offsets.UnionOf([]offsets.Set{at})
}

func (w *worker) putOff(hold Hold, cause error) {
	for _, e := range w.batch {
		w.p.trailOf(e).fault.Text = cause.Error()
		w.verdicts = append(w.verdicts, verdict{retry: hold, wait: announceAgainAfter})
	}
}

// goAhead reports whether the handler may still start after the wait for the guard, and if so starts its timeout.
func (w *worker) goAhead() bool {
	p := w.p
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.heldLocked(w.probe) {
		return false
	}
	w.watchTimeoutLocked()
	return true
}

// endAnnounced tells the guard that the attempt has ended in err.
func (w *worker) endAnnounced(err error) {
	switch {
	case err == nil:
		w.announced.End(crash.Succeeded)
	case w.p.ctx.Err() == nil:
		w.announced.End(crash.Failed)
	default:
		w.announced.End(crash.CutShort)
	}
}
