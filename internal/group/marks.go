package group

import (
	"context"
	"sync"

	"github.com/shunt/shunt/internal/ledger"
	"github.com/shunt/shunt/internal/offsets"
)

// marks knows what a claim has to commit, and what it has committed. Its methods are safe for concurrent use.
type marks struct {
	mu        sync.Mutex      // taken before the ledger's
	life      context.Context // of the topic that the offsets belong to; nil before start
	ledger    *ledger.Ledger
	pinned    *int64 // replaces all that the ledger says of the partition's own log
	committed offsets.Commit
	err       error // of the last try to commit
}

// start says which life of the topic the marks are for, where they come from, and what the group has committed there.
func (k *marks) start(life context.Context, from *ledger.Ledger, committed offsets.Commit) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.life, k.ledger, k.committed = life, from, committed
}

// pin makes offset the last mark, whatever the ledger says afterwards.
func (k *marks) pin(offset int64) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.pinned = &offset
}

func (k *marks) started() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.life != nil
}

// valid reports whether the claim has started, in a log that has not been replaced.
func (k *marks) valid() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.life != nil && k.life.Err() == nil
}

// drops returns the claim's list of drops, and the ledger that keeps it. That is nil before start.
func (k *marks) drops() (offsets.List, *ledger.Ledger) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.ledger == nil {
		return offsets.List{}, nil
	}
	return k.ledger.Drops(), k.ledger
}

// setOwner is the ledger's, once the claim has started.
func (k *marks) setOwner(flag offsets.Owner, on bool) (changed bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.ledger != nil && k.ledger.SetOwner(flag, on)
}

// pending returns the mark to commit, if there is one.
func (k *marks) pending() (mark offsets.Commit, ok bool) {
	if !k.valid() {
		return mark, false
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	mark = k.latestLocked()
	return mark, k.err != nil || !mark.Equal(k.committed) // a commit that failed may have been stored all the same
}

func (k *marks) latestLocked() offsets.Commit {
	mark := k.ledger.Commit()
	if k.pinned != nil {
		return offsets.Commit{Offset: *k.pinned, Parking: mark.Parking, ParkedCrashes: mark.ParkedCrashes}
	}
	return mark
}

// release makes the marks from now on those of a partition that has stopped. It returns the
// offset of the last one, and whether that tells of work that is not committed yet.
func (k *marks) release() (reached int64, workPending bool) {
	if !k.valid() {
		return 0, false
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.ledger.Release()
	mark := k.latestLocked()
	return mark.Offset, !mark.SameWork(k.committed)
}

// tried records the result of committing mark.
func (k *marks) tried(mark offsets.Commit, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.err = err
	if err == nil {
		k.committed = mark
	}
}

func (k *marks) lastError() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.err
}
