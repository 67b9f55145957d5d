package group

import (
	"context"
	"sync"

	"github.com/shunt/shunt/internal/cluster"
	"github.com/shunt/shunt/internal/offsets"
)

// A loader reads the commits that claims start from. Those that start together share a request,
// and one that ends does not wait for it.
type loader struct {
	*chore

	mu   sync.Mutex
	next *batch
}

// A batch is the partitions of one request, and its answer once done is closed.
type batch struct {
	ids     []cluster.Partition
	done    chan struct{}
	commits map[cluster.Partition]offsets.Commit
	err     error
}

func newLoader(m *Member) *loader {
	l := new(loader)
	l.chore = newChore(func() error {
		if b := l.take(); b != nil {
			b.commits, b.err = m.admin.Lists(m.Group, b.ids, m.Log)
			close(b.done)
		}
		return nil
	})
	return l
}

// load returns the group's commit for a partition, if it has one.
func (l *loader) load(ctx context.Context, id cluster.Partition) (commit offsets.Commit, ok bool, err error) {
	b := l.join(id)
	l.kick()
	select {
	case <-b.done:
		commit, ok = b.commits[id]
		return commit, ok, b.err
	case <-ctx.Done():
		return commit, false, context.Cause(ctx)
	}
}

func (l *loader) join(id cluster.Partition) *batch {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.next == nil {
		l.next = &batch{done: make(chan struct{})}
	}
	l.next.ids = append(l.next.ids, id)
	return l.next
}

func (l *loader) take() *batch {
	l.mu.Lock()
	defer l.mu.Unlock()
	b := l.next
	l.next = nil
	return b
}
