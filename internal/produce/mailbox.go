package produce

import (
	"slices"
	"sync"
)

// A mailbox hands values to a goroutine that exists only while there are some.
type mailbox[T any] struct {
	wg    *sync.WaitGroup
	serve func([]T) // must not keep the slice

	mu      sync.Mutex
	items   []T
	spare   []T
	serving bool
}

func (m *mailbox[T]) put(items ...T) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.items = append(m.items, items...)
	if !m.serving {
		m.serving = true
		m.wg.Go(m.run)
	}
}

func (m *mailbox[T]) run() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for len(m.items) > 0 {
		items := m.items
		m.items = m.spare
		m.mu.Unlock()
		m.serve(items)
		clear(items)
		m.mu.Lock()
		m.spare = items[:0]
	}
	m.serving = false
}

// more appends to items what has arrived since serve was called. Only serve may call it.
func (m *mailbox[T]) more(items []T) []T {
	m.mu.Lock()
	defer m.mu.Unlock()
	items = append(slices.Clip(items), m.items...) // run clears only what it gave to serve
	clear(m.items)
	m.items = m.items[:0]
	return items
}
