package shunt

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/shunt/shunt/internal/engine"
	"github.com/shunt/shunt/internal/group"
)

// Run consumes the registered topics, and blocks until Shutdown, after which it returns nil.
//
// At its start it returns an error that names the cause if the brokers cannot be reached or refuse
// the credentials, if topics are missing, or if a retry topic or DLQ would lose records because it
// is compacted or keeps them for less than its delay. So it does if a parking topic's cleanup.policy is not
// compact, or if the group has parked messages that no Park step would run. From then on it rides out broker and network
// faults for as long as they last, and returns only for what retrying cannot cure: a fenced
// instance id, or access that has been denied for 10 seconds. After Run has returned it can be called again.
func (r *Router) Run() error { return r.RunContext(context.Background()) }

// RunContext is Run, shutting down when ctx ends. Handlers' contexts have ctx's values.
// It returns an error if the last commit has not succeeded within the group's session timeout.
func (r *Router) RunContext(ctx context.Context) error {
	x, err := r.begin(ctx)
	if err != nil {
		return err
	}
	defer r.end(x)
	err = x.serve()
	if errors.Is(err, group.ErrUncommitted) && x.reported.Load() {
		x.uncommitted, err = fmt.Errorf("shunt: %w", err), nil
	}
	if err != nil {
		return fmt.Errorf("shunt: %w", err)
	}
	return nil
}

// Shutdown stops intake, cancels the contexts of running handlers (after the drain timeout, if there
// is one), waits for them and for publishes under way, commits, and leaves the group. If ctx ends
// first it returns ctx's error at once, and closing goes on behind it.
//
// A commit that fails is tried again until ctx's deadline, or without one for the group's session
// timeout. Then Shutdown returns an error, and what was not committed is delivered again.
//
// On the goroutine of a handler or failure hook, Shutdown begins all this and returns nil at once,
// as the router waits for that very call. Run then returns when it is over, with any error of the commit.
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
	deadline, limited := ctx.Deadline()
	if limited {
		// Leave time to commit what has been settled.
		left := time.Until(deadline)
		timer := time.AfterFunc(left-min(left/4, 2*time.Second), x.hurry)
		context.AfterFunc(x.hurried, func() { timer.Stop() })
	}
	if engine.Calling() && r.pool.InUse() {
		x.stop()
		return nil
	}

	x.reported.Store(true)
	x.awaited.Store(limited)
	defer x.awaited.Store(false)
	x.stop()
	defer x.hurry()
	select {
	case <-x.done:
		return x.uncommitted
	case <-ctx.Done():
		return ctx.Err()
	}
}
