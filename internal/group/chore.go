package group

import (
	"context"
	"sync"
	"time"
)

// retryChore is the longest pause after a round that failed.
const retryChore = 250 * time.Millisecond

// A chore is work that is done in rounds: at an interval, and whenever somebody needs it.
// Those who ask at about the same time share a round.
type chore[T any] struct {
	work  func() (T, error)
	wake  chan struct{}
	rest  time.Duration // between two rounds, unless somebody is in a hurry
	hurry chan struct{}

	mu   sync.Mutex
	next *round[T] // the one that has not begun
}

type round[T any] struct {
	done   chan struct{}
	result T
	err    error
}

func newChore[T any](work func() (T, error)) *chore[T] {
	return &chore[T]{work: work, wake: make(chan struct{}, 1), hurry: make(chan struct{}, 1), next: &round[T]{done: make(chan struct{})}}
}

// run does rounds until ctx ends.
func (c *chore[T]) run(ctx context.Context, interval time.Duration) {
	timer := time.NewTimer(interval)
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
		case <-c.wake:
		case <-ctx.Done():
			return
		}
		r := c.begin()
		r.result, r.err = c.work()
		close(r.done)
		if r.err != nil {
			timer.Reset(min(interval, retryChore))
		} else {
			timer.Reset(interval)
		}
		select {
		case <-time.After(c.rest):
		case <-c.hurry:
		}
	}
}

func (c *chore[T]) begin() *round[T] {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.next
	c.next = &round[T]{done: make(chan struct{})}
	return r
}

// do returns the result of a round that begins after the call, unless ctx ends first.
func (c *chore[T]) do(ctx context.Context) (result T, err error) {
	c.mu.Lock()
	r := c.next
	c.mu.Unlock()
	signal(c.wake)
	select {
	case <-r.done:
		return r.result, r.err
	case <-ctx.Done():
		return result, context.Cause(ctx)
	}
}

// doAtOnce is do without the rest before the round.
func (c *chore[T]) doAtOnce(ctx context.Context) (T, error) {
	signal(c.hurry)
	return c.do(ctx)
}

func signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
