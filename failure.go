package shunt

import (
	"context"
	"time"

	"github.com/shunt/shunt/internal/chain"
	"github.com/shunt/shunt/internal/engine"
)

// Permanent marks err as one that retrying cannot cure: the message skips the rest of its chain,
// to the DLQ or a drop. It works through wrapping and inside a BatchError, and gives nil for nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &engine.MarkedError{Err: err, Advice: engine.Permanent}
}

// Unavailable marks err as the fault of a dependency and not of the message. It uses no attempt.
// The topic, with its retry topics, starts no handler for wait (10ms at least). Then one message at
// a time probes, in turn and wait apart, until one gets another result. A message that stays
// unavailable while others succeed waits alone. In a replay it counts as failed.
//
// It works through wrapping and inside a BatchError, and gives nil for nil.
func Unavailable(err error, wait time.Duration) error {
	if err == nil {
		return nil
	}
	return &engine.MarkedError{Err: err, Advice: engine.Outage, Wait: wait}
}

// RetryAfter says that this message cannot go yet, as when one tenant answers HTTP 429. The message is
// tried again after wait (10ms at least), and only what the ordering ties to it waits too. It uses no
// attempt, so it can recur for ever. In a replay it counts as failed.
//
// If the chain has a Park step and wait is over a second, the message is parked. Otherwise it waits in
// place, where it counts against the prefetch and a restart forgets the wait.
//
// It works through wrapping and inside a BatchError, and gives nil for nil.
func RetryAfter(err error, wait time.Duration) error {
	if err == nil {
		return nil
	}
	return &engine.MarkedError{Err: err, Advice: engine.Later, Wait: wait}
}

// A Failure is a failed attempt.
type Failure struct {
	Message  *Message
	Err      error
	Attempts int           // that have counted so far, in earlier deliveries too
	Next     Next          // what happens to the message
	Wait     time.Duration // before its next attempt, if it gets one
	Topic    string        // the retry topic, parking topic or DLQ that it goes to, if any
}

// Next is what happens to a message after a failed attempt.
type Next string

// What can follow a failed attempt.
const (
	NextInProcess   Next = "in_process"  // another attempt on the spot
	NextRetryTopic  Next = "retry_topic" // a hop
	NextPark        Next = "park"        // it waits in the parking topic
	NextDLQ         Next = "dlq"
	NextDrop        Next = "drop"
	NextUnavailable Next = "unavailable" // the same attempt again, after the outage
	NextHold        Next = "hold"        // it crashed the process and its chain has Forever, so it keeps its place and is not run
	NextReplay      Next = "replay"      // it failed in a replay, and stays available for another
)

// WithOnFailure has fn called for every failed attempt, before the message moves on and while it
// still holds its slot. An attempt that the router cut short is no failure. fn must be safe for
// concurrent use. A panic in it is logged and harms no message.
func WithOnFailure(fn func(ctx context.Context, f Failure)) TopicOption {
	return func(t *Topic) { t.onFailure = fn }
}

var nextOf = [...]Next{
	chain.Inline: NextInProcess, chain.Hop: NextRetryTopic, chain.DeadLetter: NextDLQ, chain.Drop: NextDrop,
	chain.Outage: NextUnavailable, chain.Keep: NextReplay, chain.Hold: NextHold, chain.Park: NextPark, chain.Stay: NextPark,
}

func failureHook(fn func(context.Context, Failure)) func(context.Context, *engine.Delivery, engine.Failure) {
	if fn == nil {
		return nil
	}
	return func(ctx context.Context, d *engine.Delivery, f engine.Failure) {
		fn(ctx, Failure{Message: newMessage(d), Err: f.Err, Attempts: f.Attempts, Next: nextOf[f.Next.Kind], Wait: f.Next.Wait, Topic: f.Next.Topic})
	}
}
