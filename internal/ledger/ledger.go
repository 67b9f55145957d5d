// Package ledger turns the progress of a partition that a member owns into the commit to store for it.
package ledger

import (
	"slices"
	"sync"

	"github.com/shunt/shunt/internal/engine"
	"github.com/shunt/shunt/internal/offsets"
)

// A Ledger carries a partition's commit on from the one that its claim started with. The offset and the
// list of drops move together, so no commit passes a drop that it does not list. It is safe for concurrent use.
type Ledger struct {
	progress func() engine.Progress

	mu     sync.Mutex // taken before the partition's
	commit offsets.Commit
}

// New returns a ledger that starts at from, and is the only caller of progress.
func New(from offsets.Commit, progress func() engine.Progress) *Ledger {
	return &Ledger{commit: from, progress: progress}
}

// Commit returns what is to be stored now.
func (l *Ledger) Commit() offsets.Commit {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.progress()
	l.commit.Offset = p.Next
	for _, offset := range p.Drops {
		l.commit.Add(offset)
	}
	if len(p.Drops) > 0 {
		l.commit.List = l.commit.Fit(offsets.MaxList)
	}
	commit := l.commit
	commit.Set = slices.Clone(commit.Set)
	return commit
}

// Shed takes offsets off the list of drops, if that is still the one with the given ID.
func (l *Ledger) Shed(id uint32, gone offsets.Set) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.commit.ID != id {
		return
	}
	l.commit.Set = l.commit.Set.Minus(gone)
	if len(l.commit.Set) == 0 {
		l.commit.List = offsets.List{}
	}
}
