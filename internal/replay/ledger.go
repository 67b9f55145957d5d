package replay

import (
	"sync"

	"github.com/shunt/shunt/internal/engine"
	"github.com/shunt/shunt/internal/offsets"
)

// A ledger keeps the progress of one task. Its methods are safe for concurrent use.
type ledger struct {
	planned offsets.Commit

	mu        sync.Mutex        // taken before the partition's
	partition *engine.Partition // nil unless the task is running
	next      int64
	ahead     offsets.Set // the successes beyond next
	failed    offsets.Set
	filtered  offsets.Set
	held      error // while it is set, no handler starts
}

// follow has the ledger take its progress from a partition from now on, or with nil from none.
func (l *ledger) follow(p *engine.Partition) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.updateLocked()
	if l.partition = p; p != nil {
		p.HoldCommit(l.held)
	}
}

// hold keeps the task from starting handlers, until it is called with nil.
func (l *ledger) hold(cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held = cause; l.partition != nil {
		l.partition.HoldCommit(cause)
	}
}

// leave keeps a record available that the partition will never see. Offsets come in ascending order.
func (l *ledger) leave(offset int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.filtered = l.filtered.Extend(offsets.Range{From: offset, To: offset + 1})
}

// commit returns the progress that leaves available all that has not succeeded.
func (l *ledger) commit() offsets.Commit {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.updateLocked()
	done := offsets.Span(0, l.next).Minus(l.failed).Union(l.ahead).Minus(l.filtered)
	left := l.planned
	left.Set = left.Set.Minus(done)
	return left
}

func (l *ledger) updateLocked() {
	if l.partition == nil {
		return
	}
	ahead, progress := l.partition.Ahead(), l.partition.Progress()
	l.next, l.ahead = progress.Next, ahead.Handled.Union(ahead.OutOfTurn)
	for _, offset := range progress.Drops {
		l.failed = l.failed.Extend(offsets.Range{From: offset, To: offset + 1})
	}
}
