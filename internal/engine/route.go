// Package engine takes the records of one partition from its claim to their mark:
//
//	intake -> schedule -> attempt -> chain -> forward
//	  |                                          |
//	  +------------- window: mark <--------------+
//
// It serves every ordering, batches and replay.
package engine

import (
	"context"
	"log/slog"
	"time"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/chain"
	"github.com/shunt/shunt/internal/header"
	"github.com/shunt/shunt/internal/pace"
	"github.com/shunt/shunt/internal/pool"
	"github.com/shunt/shunt/internal/produce"
	"github.com/shunt/shunt/internal/telemetry"
)

// An Ordering says which messages of a partition may run at the same time.
type Ordering int

// The orderings.
const (
	ByPartition Ordering = iota
	ByKey
	Unordered
)

// A Delivery is one receipt of a record.
type Delivery struct {
	Record *sarama.ConsumerMessage
	Meta   *header.Meta // nil on a main topic
}

// A Handler makes one attempt at some deliveries, and keeps neither them nor the slice.
// An Errors fails each by itself; any other error fails all.
type Handler func(ctx context.Context, batch []*Delivery) error

// Errors holds an error, or nil, for each delivery of a batch.
type Errors []error

func (Errors) Error() string { return "some messages of the batch failed" }

// Rules are what a registered topic asks for.
type Rules struct {
	Topic     string
	Handler   Handler
	Chain     chain.Chain
	Ordering  Ordering
	Prefetch  int
	Batched   bool // the handler takes batches, even if of one
	BatchSize int  // at least 1
	BatchWait time.Duration
	Timeout   time.Duration // of an attempt; 0 for none
	OnFailure func(context.Context, *Delivery, Failure)
}

// Consumed returns the main topic and then its retry topics.
func (r Rules) Consumed() []string {
	topics := []string{r.Topic}
	for _, step := range r.Chain.Steps {
		if step.Topic != "" {
			topics = append(topics, step.Topic)
		}
	}
	return topics
}

// A Route is a registered topic with the means to serve it. The partitions of the topic and of
// its retry topics share one.
type Route struct {
	Rules
	Group  string
	Lane   *pool.Lane
	Budget *Budget
	Sender Sender // may be nil if the chain publishes nothing
	Scale  pace.Scale
	// Interceptors see each delivery once. What they change reaches the handler, and is never forwarded.
	Interceptors []sarama.ConsumerInterceptor
	Log          *Log
	Tracer       *telemetry.Tracer  // may be nil
	Metrics      *telemetry.Metrics // may be nil
}

// A Sender publishes hops and dead letters. Send must neither block nor call the request's owner.
type Sender interface {
	Send(*produce.Request)
}

// A Claim is a partition's stream of records. Its channel closes when the partition is taken away.
type Claim interface {
	Topic() string
	Partition() int32
	Messages() <-chan *sarama.ConsumerMessage
}

// A Session takes marks. Its context ends when every partition is taken away.
type Session interface {
	Context() context.Context
	MarkMessage(msg *sarama.ConsumerMessage, metadata string)
}

// Controls are what a partition needs of its source beyond a claim and a session.
type Controls struct {
	// Fetch turns the flow of records off and on. It must not block.
	Fetch func(on bool)
	// End returns the end of the partition's log, as last heard. It may be nil.
	End func() int64
	// Stop is consulted when the partition is taken away.
	Stop Stop
	// Replay is set for records that had been given up on.
	Replay *Replay
}

// Replay changes what a partition does: each message gets one attempt, those that fail are
// listed as drops are, and a closed channel means that there are no more, not that the work ends.
type Replay struct {
	// Meta returns the history of a record.
	Meta func(*sarama.ConsumerMessage) header.Meta
	// Done is told how each attempt went. It must not block.
	Done func(succeeded bool)
}

// step returns the index of the step whose retry topic is topic, or -1.
func (r *Route) step(topic string) int {
	for i, step := range r.Chain.Steps {
		if step.Topic == topic {
			return i
		}
	}
	return -1
}

func coordinates(topic string, partition int32, offset int64) []slog.Attr {
	return []slog.Attr{slog.String("topic", topic), slog.Int("partition", int(partition)), slog.Int64("offset", offset)}
}
