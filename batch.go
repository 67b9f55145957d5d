package shunt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/shunt/shunt/internal/engine"
)

// A BatchHandlerFunc handles messages of one partition, in offset order. A BatchError fails the
// messages that it names; any other error, or a panic, fails them all. Each failed message follows
// the chain, and those retried inline come again as a batch without the ones that succeeded.
//
// Under ByKey no key is in two running batches, but a batch can hold a key several times. To keep
// that key's order, a handler that fails one of its messages must fail the later ones too.
type BatchHandlerFunc func(ctx context.Context, msgs []*Message) error

// NewBatchTopic returns a topic whose messages go to handler in batches, each of which takes one slot.
func NewBatchTopic(name string, handler BatchHandlerFunc, opts ...TopicOption) *Topic {
	t := newTopic(name, opts)
	t.batched = true
	if handler != nil {
		t.handler = func(ctx context.Context, batch []*engine.Delivery) error {
			return spread(handler(ctx, newMessages(batch)), len(batch))
		}
	}
	return t
}

type batchOptions struct {
	size int
	wait time.Duration
}

// WithBatch bounds a batch at size messages, and lets a smaller one go once its oldest message has
// waited for wait, or once the prefetch or the buffer limit keeps it from growing. The defaults are
// 100 and 100ms. It is for a topic made with NewBatchTopic.
func WithBatch(size int, wait time.Duration) TopicOption {
	return func(t *Topic) { t.batch = &batchOptions{size, wait} }
}

func (t *Topic) fillBatch(rules *engine.Rules) error {
	batch := batchOptions{size: 100, wait: 100 * time.Millisecond}
	switch {
	case !t.batched && t.batch != nil:
		return errors.New("WithBatch needs a batch handler; use NewBatchTopic")
	case !t.batched:
		batch = batchOptions{size: 1}
	case t.batch != nil:
		batch = *t.batch
	}
	if batch.size < 1 || batch.wait < 0 {
		return fmt.Errorf("WithBatch(%d, %s): the size must be at least 1, and the wait not negative", batch.size, batch.wait)
	}
	rules.Batched, rules.BatchSize, rules.BatchWait = t.batched, batch.size, batch.wait
	return nil
}

// A BatchError fails single messages of a batch, by their index in it, each with its own error.
// An empty one fails nothing, though it is not a nil error to middleware, and neither does a nil
// error in it. It may be wrapped, but joined with other errors, or with an index outside the batch,
// it fails the whole batch.
type BatchError map[int]error

// Error reports how many messages failed, and the first one's error.
func (e BatchError) Error() string {
	failed := slices.DeleteFunc(slices.Sorted(maps.Keys(e)), func(i int) bool { return e[i] == nil })
	if len(failed) == 0 {
		return "no message of the batch failed"
	}
	return fmt.Sprintf("%d of the batch's messages failed; at index %d: %v", len(failed), failed[0], e[failed[0]])
}

// spread turns the result of a handler that was given n messages into the engine's terms.
func spread(err error, n int) error {
	var mark *engine.MarkedError
	for link := err; link != nil; link = errors.Unwrap(link) {
		switch link := link.(type) { //nolint:errorlint // errors.As would also look into joined errors, and lose the others
		case *engine.MarkedError:
			mark = cmp.Or(mark, link)
		case BatchError:
			return link.each(n, mark)
		}
	}
	return err
}

// each returns e by index, with the mark that was put around the whole of it, if any, on each error.
func (e BatchError) each(n int, mark *engine.MarkedError) error {
	var each engine.Errors
	for i, err := range e {
		if err == nil {
			continue
		}
		if i < 0 || i >= n {
			return fmt.Errorf("BatchError names index %d of a batch of %d: %s", i, n, err.Error())
		}
		if each == nil {
			each = make(engine.Errors, n)
		}
		if each[i] = err; mark != nil {
			each[i] = &engine.MarkedError{Err: err, Permanent: mark.Permanent, Wait: mark.Wait}
		}
	}
	if each == nil {
		return nil
	}
	return each
}
