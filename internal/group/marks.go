package group

import (
	"context"
	"sync"

	"github.com/shunt/shunt/internal/cluster"
)

// marks holds what a claim has to commit. Its methods are safe for concurrent use.
type marks struct {
	mu        sync.Mutex
	life      context.Context // of the topic that the offsets belong to; nil before start
	latest    cluster.Commit
	pinned    bool
	committed cluster.Commit
	err       error // of the last try to commit
}

// start says which life of the topic the marks are for, what the group has committed there, and the first mark.
func (k *marks) start(life context.Context, committed, first cluster.Commit) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.life, k.latest, k.committed = life, first, committed
}

// pin makes mark the last, whatever is set afterwards.
func (k *marks) pin(mark cluster.Commit) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.latest, k.pinned = mark, true
}

// valid reports whether the claim has started, in a log that has not been replaced.
func (k *marks) valid() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.life != nil && k.life.Err() == nil
}

func (k *marks) set(mark cluster.Commit) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.pinned {
		k.latest = mark
	}
}

// pending returns the mark to commit, if there is one.
func (k *marks) pending() (mark cluster.Commit, ok bool) {
	if !k.valid() {
		return mark, false
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.latest, k.latest != k.committed
}

// tried records the result of committing mark.
func (k *marks) tried(mark cluster.Commit, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.err = err; err == nil {
		k.committed = mark
	}
}

func (k *marks) lastError() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.err
}
