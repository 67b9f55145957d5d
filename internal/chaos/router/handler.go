package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shunt/shunt"
	"github.com/shunt/shunt/internal/chaos/journal"
	"github.com/shunt/shunt/internal/chaos/plan"
)

var errScheduled = errors.New("scheduled failure")

var orderings = map[plan.Order]shunt.Ordering{
	plan.ByPartition: shunt.ByPartition,
	plan.ByKey:       shunt.ByKey,
	plan.Unordered:   shunt.Unordered,
}

// A handler gives the messages of one route their fates, and writes down each call.
type handler struct {
	route     int
	journal   *journal.Writer[journal.Call]
	seed      uint64
	replaying bool

	called     atomic.Bool
	ownerships ownerships
	failedOnce sync.Map // the IDs that await their inline retry
}

func (h *handler) topic() *shunt.Topic {
	route := plan.Routes[h.route]
	opts := []shunt.TopicOption{
		shunt.WithOrdering(orderings[route.Order]),
		shunt.WithRetry(
			shunt.InProcessWithBackoff(plan.InlineRetries, shunt.BackoffConfig{Initial: 2 * time.Millisecond}),
			shunt.RetryTopic(route.RetryTopic(), plan.RetryDelay, plan.Hops),
		),
	}
	if !route.Drops {
		opts = append(opts, shunt.WithDLQ(plan.DLQ))
	}
	if route.Workers > 0 {
		opts = append(opts, shunt.WithTopicWorkers(route.Workers))
	}
	if route.Order == plan.Unordered {
		// Only here: a timeout gives each call a context of its own, which hides ownerships.
		opts = append(opts, shunt.WithHandlerTimeout(longStall*2/3))
	}
	if route.Batch {
		return shunt.NewBatchTopic(route.Topic, h.handleBatch, append(opts, shunt.WithBatch(32, 20*time.Millisecond))...)
	}
	return shunt.NewTopic(route.Topic, h.handle, opts...)
}

func (h *handler) handle(ctx context.Context, msg *shunt.Message) error {
	return h.call(ctx, []*shunt.Message{msg})[0]
}

func (h *handler) handleBatch(ctx context.Context, msgs []*shunt.Message) error {
	return h.call(ctx, msgs)
}

func (h *handler) call(ctx context.Context, msgs []*shunt.Message) shunt.BatchError {
	h.called.Store(true)
	call := journal.Call{
		Start:     time.Now().UnixNano(),
		Route:     h.route,
		Source:    h.source(msgs[0]),
		Partition: msgs[0].Partition,
		Ownership: h.ownerships.of(ctx),
		Messages:  make([]journal.Message, len(msgs)),
	}
	errs, panics := shunt.BatchError{}, false
	for i, msg := range msgs {
		id, intact := plan.Identify(msg.Key, msg.Value)
		if !intact {
			fatal(fmt.Errorf("the message from %s/%d@%d is damaged", msg.Topic, msg.Partition, msg.Offset))
		}
		fate := fateOf(id, h.seed)
		if err := h.attempt(ctx, id, msg, fate); err != nil {
			errs[i], panics = err, panics || fate.panics
		}
		call.Messages[i] = journal.Message{ID: id, Offset: msg.Offset}
	}
	for i := range call.Messages {
		call.Messages[i].Result = result(errs[i], panics)
	}
	call.End = time.Now().UnixNano()
	if err := h.journal.Append(call); err != nil {
		fatal(err)
	}
	if panics {
		panic(errScheduled)
	}
	return errs
}

func (h *handler) source(msg *shunt.Message) journal.Source {
	switch {
	case h.replaying:
		return journal.Replay
	case msg.Topic == plan.Routes[h.route].Topic:
		return journal.Main
	default:
		return journal.Retry
	}
}

func (h *handler) attempt(ctx context.Context, id plan.ID, msg *shunt.Message, f fate) error {
	if h.replaying {
		return nil
	}
	if err := f.stall(ctx); err != nil {
		return err
	}
	if f.failures > 0 && h.earlierAttempts(id, msg) < f.failures {
		return errScheduled
	}
	return nil
}

// earlierAttempts counts inline attempts itself, as a message does not tell them.
func (h *handler) earlierAttempts(id plan.ID, msg *shunt.Message) int {
	if msg.Retry != nil {
		return msg.Retry.Attempts
	}
	if _, again := h.failedOnce.LoadAndDelete(id); again {
		return 1
	}
	h.failedOnce.Store(id, struct{}{})
	return 0
}

func result(err error, panics bool) journal.Result {
	switch {
	case errors.Is(err, context.Canceled):
		return journal.Canceled
	case err != nil, panics: // A panic fails the whole batch.
		return journal.Failed
	default:
		return journal.Succeeded
	}
}

// ownerships numbers the holds that a process has on partitions. It tells them
// apart as any handler can: by the context that is canceled when one ends.
type ownerships struct {
	last    atomic.Uint64
	numbers sync.Map // by Done channel
}

func (o *ownerships) of(ctx context.Context) uint64 {
	done := ctx.Done()
	number, known := o.numbers.Load(done)
	if !known {
		number, known = o.numbers.LoadOrStore(done, o.last.Add(1))
	}
	if !known {
		context.AfterFunc(ctx, func() { o.numbers.Delete(done) })
	}
	return number.(uint64)
}
