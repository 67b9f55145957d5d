package shunt

import (
	"context"
	"errors"
	"fmt"

	"github.com/shunt/shunt/internal/cluster"
	"github.com/shunt/shunt/internal/header"
	"github.com/shunt/shunt/internal/instruct"
)

// Skip gives up on one message that waits for a retry: inline, on a retry topic or parked. As after a Permanent
// error it becomes a dead letter or a recorded drop, and what waited behind it goes on. Skip waits out a running
// attempt, and returns nil once the message has been given up on. at may also be the place where the record is now.
//
// It goes through Kafka to the member that owns the partition, within five seconds, so r need not be running.
// Both need Read on the groups that begin with "<group>.shunt-replay.".
//
// After an error the message is not skipped, then or later. To keep that true, Skip outlasts ctx once the owner
// is about to act, usually by a fraction of a second. If the owner then dies, or cannot store the result, the error
// says within 30 seconds that it cannot tell.
func (r *Router) Skip(ctx context.Context, at Origin) error { return r.skipOn(ctx, at, r.dial) }

func (r *Router) skipOn(ctx context.Context, at Origin, dial instruct.Dialer) error {
	if err := new(Origin).UnmarshalText([]byte(at.String())); err != nil {
		return fmt.Errorf("shunt: skip: %w", err)
	}
	t, consumed := r.servingOrFirst(at.Topic)
	if t == nil {
		return ErrNoTopics
	}
	err := instruct.Asker{Group: r.group, Topics: t.rules.Consumed(), Dial: dial}.Skip(ctx, header.Origin(at))
	switch {
	case err == nil:
		return nil
	case errors.Is(err, instruct.ErrAbsent) && !consumed:
		return fmt.Errorf("shunt: skip %s: topic %q is not registered, and %w", at, at.Topic, err)
	default:
		return fmt.Errorf("shunt: skip %s: %w", at, err)
	}
}

// servingOrFirst returns the registered topic for which r consumes a topic, or else any: a message that was replayed
// to another topic has its origin elsewhere.
func (r *Router) servingOrFirst(topic string) (t *registered, consumed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t = r.registry.byName[topic]; t != nil || len(r.registry.topics) == 0 {
		return t, t != nil
	}
	return r.registry.topics[0], false
}

// RetryNow makes all that waits for a registered topic due, on every member: backoffs, the delays of its retry topics,
// parked messages, a message that is held for crashing the process, and an outage's next probe. Those attempts count,
// and a message that fails again waits as usual. It does not undo Pause or a rate limit.
//
// It goes through Kafka as Skip does, and returns when the owners have acted. If some do not answer, the others
// act, and the error names the partitions that are left. A partition that changes hands afterwards forgets the instruction.
func (r *Router) RetryNow(ctx context.Context, topic string) error {
	return r.retryNowOn(ctx, topic, r.dial)
}

func (r *Router) retryNowOn(ctx context.Context, topic string, dial instruct.Dialer) error {
	t, err := r.find(topic)
	if err != nil {
		return err
	}
	if err := (instruct.Asker{Group: r.group, Topics: t.rules.Consumed(), Dial: dial}).RetryNow(ctx); err != nil {
		return fmt.Errorf("shunt: retry %q now: %w", topic, err)
	}
	return nil
}

func (r *Router) dial(ctx context.Context) (instruct.Cluster, error) {
	cfg := *r.config
	cfg.Metadata.AllowAutoTopicCreation = false
	return cluster.Open(ctx, r.brokers, &cfg)
}
