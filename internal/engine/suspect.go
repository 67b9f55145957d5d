package engine

import (
	"errors"
	"time"

	"github.com/shunt/shunt/internal/crash"
	"github.com/shunt/shunt/internal/offsets"
)

// announceAgainAfter is how long a batch waits if the guard has put it off.
const announceAgainAfter = time.Second

// announce readies the attempt at a batch that may kill the process. If the handler is not to be
// called, it reaches the verdicts and reports false.
func (w *worker) announce() bool {
	p := w.p
	var at offsets.Set
	for _, e := range w.batch {
		at = at.Extend(offsets.Range{From: e.offset, To: e.offset + 1})
	}
	var err error
	w.announced, err = p.inheritance.guard.Begin(p.ctx, at, &w.seat)
	switch {
	case err == nil:
		w.watchTimeout()
		return true
	case errors.Is(err, crash.ErrBlamed):
		w.prepare()
		fault, mark := p.inspect(&MarkedError{Err: err, Permanent: true, Crashed: true})
		w.verdicts = append(w.verdicts, w.fail(w.batch[0], fault, mark))
		w.span.EndProcess(string(Failed), fault)
	case errors.Is(err, crash.ErrTooSoon):
		w.putOff(Isolating, err)
	default:
		w.putOff(CommitFailing, err)
	}
	return false
}

func (w *worker) putOff(hold Hold, cause error) {
	for _, e := range w.batch {
		w.p.trailOf(e).fault.Text = cause.Error()
		w.verdicts = append(w.verdicts, verdict{retry: hold, wait: announceAgainAfter})
	}
}

func (w *worker) watchTimeout() {
	w.p.mu.Lock()
	defer w.p.mu.Unlock()
	w.watchTimeoutLocked()
}
