package shunt

import (
	"context"
	"fmt"
	"time"
)

// Run consumes the registered topics, and blocks until Shutdown, after which it returns nil.
//
// At its start it returns an error that names the cause if the brokers cannot be reached or refuse
// the credentials, if topics are missing, or if a retry topic or DLQ would lose records because it
// is compacted or keeps them for less than its delay. From then on it rides out broker and network
// faults for as long as they last, and returns only for what retrying cannot cure: denied access or
// a fenced instance id. After Run has returned it can be called again.
func (r *Router) Run() error { return r.RunContext(context.Background()) }

// RunContext is Run, shutting down when ctx ends. Handlers' contexts have ctx's values.
func (r *Router) RunContext(ctx context.Context) error {
	x, err := r.begin(ctx)
	if err != nil {
		return err
	}
	defer r.end(x)
	if err := x.serve(); err != nil {
		return fmt.Errorf("shunt: %w", err)
	}
	return nil
}

// Shutdown stops intake, cancels the contexts of running handlers (after the drain timeout, if there
// is one), waits for them and for publishes under way, commits, and leaves the group. If ctx ends
// first it returns ctx's error at once, and closing goes on behind it.
//
// Before Run, or a second time, it does nothing and returns nil. So it may miss a Run that another
// goroutine is just starting; RunContext has no such race.
func (r *Router) Shutdown(ctx context.Context) error {
	r.mu.Lock()
	x := r.run
	r.mu.Unlock()
	if x == nil || x.shuttingDown.Swap(true) {
		return nil
	}
	x.stop()
	defer x.hurry()
	if deadline, ok := ctx.Deadline(); ok {
		// Leave time to commit what has been settled.
		left := time.Until(deadline)
		defer time.AfterFunc(left-min(left/4, 2*time.Second), x.hurry).Stop()
	}
	select {
	case <-x.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
