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
type chore struct {
	work func() error
	wake chan struct{}
	rest time.Duration // the least time between two rounds

	mu   sync.Mutex
	next *round // the one that has not begun
}

type round struct {
	done chan struct{}
	err  error
}

func newChore(work func() error) *chore {
	return &chore{work: work, wake: make(chan struct{}, 1), next: &round{done: make(chan struct{})}}
}

// run does rounds until ctx ends.
func (c *chore) run(ctx context.Context, interval time.Duration) {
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
		r.err = c.work()
		close(r.done)
		if r.err != nil {
			timer.Reset(min(interval, retryChore))
		} else {
			timer.Reset(interval)
		}
		time.Sleep(c.rest)
	}
}

func (c *chore) begin() *round {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.next
	c.next = &round{done: make(chan struct{})}
	return r
}

// do returns the result of a round that begins after the call, unless ctx ends first.
func (c *chore) do(ctx context.Context) error {
	c.mu.Lock()
	r := c.next
	c.mu.Unlock()
	c.kick()
	select {
	case <-r.done:
		return r.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// kick has a round begin soon.
func (c *chore) kick() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}
