package produce

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/shunt/shunt/internal/telemetry"
)

// patience is how long Wait goes on retrying.
const patience = 30 * time.Second

// A Call is a request whose sender waits for it.
type Call struct {
	Request
	Span telemetry.Span // ended with the request

	waiter *waiter
	err    error
}

type waiter struct {
	ctx   context.Context
	start time.Time
	left  atomic.Int64
	done  chan struct{}
}

// Wait sends calls, of which there must be some, and returns when each is stored or has failed.
// It retries faults that pass, such as a change of leader, for 30 seconds. If ctx ends first it
// returns at once; the records may still be stored, and the producer still uses calls.
func (p *Producer) Wait(ctx context.Context, calls []Call) error {
	w := &waiter{ctx: ctx, start: time.Now(), done: make(chan struct{})}
	w.left.Store(int64(len(calls)))
	for i := range calls {
		call := &calls[i]
		call.waiter, call.Owner = w, call
		if call.Message.Timestamp.IsZero() {
			call.Message.Timestamp = w.start
		}
		p.Send(&call.Request)
	}
	select {
	case <-w.done:
		return failures(calls)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Retry implements Owner.
func (c *Call) Retry(err error) bool {
	return passing(err) && c.waiter.ctx.Err() == nil && time.Since(c.waiter.start) < patience
}

// Done implements Owner.
func (c *Call) Done(err error) {
	if c.err = err; err != nil {
		c.err = errors.Join(err, c.waiter.ctx.Err())
	}
	c.Span.EndSend(&c.Message, err)
	if c.waiter.left.Add(-1) == 0 {
		close(c.waiter.done)
	}
}

// Failures is the error of a Wait whose calls have all ended. It holds those that failed, by index.
type Failures map[int]error

func (f Failures) Error() string {
	if len(f) == 0 {
		return "no message failed"
	}
	first := slices.Min(slices.Collect(maps.Keys(f)))
	if len(f) == 1 {
		return fmt.Sprintf("message %d, to %v", first, f[first])
	}
	return fmt.Sprintf("%d messages failed; the first: message %d, to %v", len(f), first, f[first])
}

// Unwrap returns the errors in the order of their calls.
func (f Failures) Unwrap() (errs []error) {
	for _, i := range slices.Sorted(maps.Keys(f)) {
		errs = append(errs, f[i])
	}
	return errs
}

func failures(calls []Call) error {
	if !slices.ContainsFunc(calls, func(c Call) bool { return c.err != nil }) {
		return nil
	}
	failed := Failures{}
	for i := range calls {
		if err := calls[i].err; err != nil {
			failed[i] = fmt.Errorf("topic %q: %w", calls[i].Message.Topic, err)
		}
	}
	return failed
}
