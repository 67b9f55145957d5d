package shunt

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/shunt/shunt/internal/chain"
	"github.com/shunt/shunt/internal/engine"
	"github.com/shunt/shunt/internal/pace"
)

// Forever is a number of attempts that is never used up: InProcess(Forever) never gives up.
// A chain that has it holds a message that crashes the process, where another gives that up.
const Forever = math.MaxInt

// A RetryStep is one step of a chain. Make one with InProcess, InProcessWithBackoff, RetryTopic or Park.
type RetryStep struct {
	step chain.Step
	hop  bool
	park bool
}

// BackoffConfig sets the waits of an inline step or of Park. A zero Initial, Max or Multiplier takes the default.
type BackoffConfig struct {
	Initial    time.Duration // the first wait; 1s by default, or Max if that is less
	Max        time.Duration // no wait is longer; 30s by default, or Initial if that is more
	Multiplier float64       // of each wait over the last, at least 1; 2 by default
	Jitter     float64       // from 0 to 1: the fraction by which a wait varies at random, up or down
}

// WithRetry sets the steps that apply, in order, after a delivery's first attempt has failed.
// The default is InProcess(3). With no steps there are no retries. A later WithRetry replaces an earlier one.
func WithRetry(steps ...RetryStep) TopicOption {
	steps = slices.Clone(steps)
	return func(t *Topic) { t.steps = steps }
}

// InProcess calls the handler up to attempts more times on the spot. The waits before them start
// at 1s and double up to 30s, with a jitter of 0.2. The message keeps its place in the order, and
// holds no slot while it waits.
func InProcess(attempts int) RetryStep {
	return InProcessWithBackoff(attempts, BackoffConfig{Jitter: 0.2})
}

// InProcessWithBackoff is InProcess with the given waits.
func InProcessWithBackoff(attempts int, cfg BackoffConfig) RetryStep {
	cfg.Max = cmp.Or(cfg.Max, max(30*time.Second, cfg.Initial))
	cfg.Initial = cmp.Or(cfg.Initial, min(time.Second, cfg.Max))
	cfg.Multiplier = cmp.Or(cfg.Multiplier, 2)
	return RetryStep{step: chain.Step{Attempts: attempts, Backoff: pace.Backoff(cfg)}}
}

// RetryTopic publishes the record to the topic name, and calls the handler when delay is over, for
// up to attempts deliveries. The record leaves its partition's order, and later ones go on meanwhile.
// An inline step after this one runs within its last delivery.
func RetryTopic(name string, delay time.Duration, attempts int) RetryStep {
	return RetryStep{step: chain.Step{Attempts: attempts, Topic: name, Delay: delay}, hop: true}
}

// Park makes up to attempts more calls with the given waits, as InProcessWithBackoff does, but the message
// waits in the compacted Kafka topic named topic, and the later messages of its key wait there behind it.
// So the key keeps its order while every other key flows and the commit moves on. Under Unordered, or
// with a null key, a message parks alone.
//
// When a key's first message succeeds or is given up on, the next runs at once, with its whole chain before it.
// Attempts and waits outlast restarts, and a parked message never expires. A handler sees the main topic's
// Topic, Partition, Offset and Timestamp. In a batch, the messages that fail behind another of their key use no attempt.
//
// Park must be the last step, in a chain with no RetryTopic, and needs WithDLQ unless attempts is Forever.
// Router.CreateTopics makes the topic, which other topics and groups may share. docs/parking.md has more.
func Park(topic string, attempts int, cfg BackoffConfig) RetryStep {
	s := InProcessWithBackoff(attempts, cfg)
	s.step.Parking, s.park = topic, true
	return s
}

func (t *Topic) fillChain(rules *engine.Rules) error {
	for i, s := range t.steps {
		if err := s.check(); err != nil {
			return fmt.Errorf("retry step %d: %w", i, err)
		}
		rules.Chain.Steps = append(rules.Chain.Steps, s.step)
	}
	if t.dlq != nil {
		if err := checkName(*t.dlq); err != nil {
			return fmt.Errorf("WithDLQ: %w", err)
		}
		rules.Chain.DLQ = *t.dlq
	}
	return t.checkPark()
}

func (t *Topic) checkPark() error {
	i := slices.IndexFunc(t.steps, func(s RetryStep) bool { return s.park })
	switch {
	case i < 0:
		return nil
	case slices.ContainsFunc(t.steps, func(s RetryStep) bool { return s.hop }):
		return errors.New("the chain has both Park and RetryTopic, and a retry topic gives up the order that Park keeps; use one of them")
	case i < len(t.steps)-1:
		return fmt.Errorf("retry step %d: Park must be the last step, as a message stays parked until it is settled", i)
	case t.dlq == nil && t.steps[i].step.Attempts != Forever:
		return fmt.Errorf("retry step %d: Park needs WithDLQ unless its attempts are Forever, as a drop could name a record that has expired", i)
	}
	if err := checkName(t.steps[i].step.Parking); err != nil {
		return fmt.Errorf("retry step %d: Park: %w", i, err)
	}
	return nil
}

func (s RetryStep) check() error {
	switch b := s.step.Backoff; {
	case s.step.Attempts < 1:
		return fmt.Errorf("attempts is %d; give at least 1, or use WithRetry() for no retries", s.step.Attempts)
	case s.step.Delay < 0:
		return fmt.Errorf("the delay is %s; it must not be negative", s.step.Delay)
	case s.hop:
		return checkName(s.step.Topic)
	case b.Initial < 0 || b.Max < 0:
		return errors.New("the backoff's Initial and Max must not be negative")
	case b.Max < b.Initial:
		return fmt.Errorf("the backoff's Max (%s) must not be less than its Initial (%s)", b.Max, b.Initial)
	case !(b.Multiplier >= 1) || math.IsInf(b.Multiplier, 0):
		return fmt.Errorf("the backoff's Multiplier is %v; it must be a number of at least 1", b.Multiplier)
	case !(b.Jitter >= 0 && b.Jitter <= 1):
		return fmt.Errorf("the backoff's Jitter is %v; it must be from 0 to 1", b.Jitter)
	}
	return nil
}
