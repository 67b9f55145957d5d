package shunt

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/cluster"
	"github.com/shunt/shunt/internal/engine"
	"github.com/shunt/shunt/internal/pace"
	"github.com/shunt/shunt/internal/pool"
)

var (
	// ErrAlreadyRunning is returned by Run while another Run is under way.
	ErrAlreadyRunning = errors.New("shunt: router is already running")
	// ErrNoTopics is returned by Run if nothing is registered.
	ErrNoTopics = errors.New("shunt: no topics registered")
)

// A Router consumes the registered topics as one member of a consumer group.
// Its methods are safe for concurrent use.
type Router struct {
	brokers []string
	group   string

	// Set by options.
	workers     int
	bufferLimit int64
	drain       time.Duration
	log         *slog.Logger
	given       *sarama.Config
	otel        otelOptions

	config *sarama.Config
	scale  pace.Scale
	pool   *pool.Pool
	budget *engine.Budget

	mu       sync.Mutex
	registry registry
	sealed   bool // Run has been called, and registry no longer changes
	run      *run // nil unless a Run is under way
}

// A RouterOption configures a Router in New.
type RouterOption func(*Router)

// WithLogger sets the router's logger. The default is slog.Default(), and nil changes nothing.
// No line holds a record's key or value.
func WithLogger(logger *slog.Logger) RouterOption {
	return func(r *Router) {
		if logger != nil {
			r.log = logger
		}
	}
}

// WithSaramaConfig sets the connection, security, version and consumer settings. New copies cfg and
// never writes to it; nil changes nothing. Without it the router starts at the oldest offset, reads
// committed records only and rebalances cooperatively, none of which sarama.NewConfig does.
//
// The router overrides what its guarantees need: marked offsets are always committed, Fetch.Max
// is ignored, and its own publishes wait for all in-sync replicas. OffsetNewest applies only to a
// main topic for which the group has no commit at all. docs/kafka.md has the whole list.
func WithSaramaConfig(cfg *sarama.Config) RouterOption {
	return func(r *Router) {
		if cfg != nil {
			r.given = cfg
		}
	}
}

// WithDrainTimeout lets handlers finish when the router shuts down or loses a partition. Their
// contexts stay live for up to d, and the messages below the highest one started are handled too, so
// that a healthy restart repeats nothing. The default, 0, cancels handlers at once.
//
// A drain takes at most two thirds of the rebalance timeout, and ends in time for the deadline of
// Shutdown. It sits out no backoff, delay, pause or outage, and is skipped once membership is lost.
func WithDrainTimeout(d time.Duration) RouterOption {
	return func(r *Router) { r.drain = d }
}

// New returns a router for the consumer group groupID. It checks its arguments and does no I/O.
// An entry of brokers may be several addresses joined by commas.
func New(brokers []string, groupID string, opts ...RouterOption) (*Router, error) {
	r := &Router{group: groupID, workers: defaultWorkers, bufferLimit: defaultBufferLimit, log: slog.Default()}
	for _, opt := range opts {
		if opt != nil {
			opt(r)
		}
	}
	if err := r.init(brokers); err != nil {
		return nil, fmt.Errorf("shunt: %w", err)
	}
	return r, nil
}

func (r *Router) init(brokers []string) (err error) {
	if r.brokers, err = cluster.Addresses(brokers); err != nil {
		return err
	}
	switch {
	case strings.TrimSpace(r.group) == "":
		return errors.New("no consumer group given")
	case r.workers < 1:
		return fmt.Errorf("WithWorkers(%d): a router needs at least 1 worker", r.workers)
	case r.bufferLimit < 1:
		return fmt.Errorf("WithBufferLimit(%d): the limit must be at least 1 byte", r.bufferLimit)
	case r.drain < 0:
		return fmt.Errorf("WithDrainTimeout(%s): the timeout must not be negative", r.drain)
	}
	if r.config, err = cluster.Config(r.given); err != nil {
		return err
	}
	r.scale, r.pool, r.budget = pace.For(r.brokers[0]), pool.New(r.workers), engine.NewBudget(r.bufferLimit)
	commits := &r.config.Consumer.Offsets.AutoCommit.Interval
	*commits = max(r.scale(*commits), min(*commits, 10*time.Millisecond))
	return nil
}

// Register adds topics, and subscribes their retry topics too. It returns r.
//
// It panics, saying how to fix the call, on a nil topic or handler, an illegal name, an invalid step
// or option, a main or retry topic that is used twice, a DLQ that is a retry topic or leads back to
// its own chain, and a call after Run. Topics may share a DLQ, and a DLQ may be registered itself.
func (r *Router) Register(topics ...*Topic) *Router {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.sealed {
		panic("shunt: Register called after Run; register every topic first")
	}
	for _, t := range topics {
		if err := r.registry.add(t, r.pool); err != nil {
			panic("shunt: " + err.Error())
		}
	}
	return r
}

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

// CreateTopics creates the registered topics' retry topics and DLQs that are missing. Each gets the
// partition count, replication and min.insync.replicas of its main topic, delete cleanup, a
// retention of the main topic's (a week at least) plus its delay, and room for the main topic's
// largest record with shunt's headers. It changes no existing topic and can be called on every start.
func (r *Router) CreateTopics(ctx context.Context) error {
	r.mu.Lock()
	targets := r.registry.targets()
	r.mu.Unlock()
	cfg := *r.config
	cfg.Metadata.AllowAutoTopicCreation = false
	client, err := cluster.Open(ctx, r.brokers, &cfg)
	if err == nil {
		defer client.Close()
		err = client.CreateTargets(targets)
	}
	if err != nil {
		return fmt.Errorf("shunt: %w", err)
	}
	return nil
}
