package shunt

import (
	"context"
	"fmt"
	"time"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/cluster"
	"github.com/shunt/shunt/internal/engine"
	"github.com/shunt/shunt/internal/replay"
)

// ReplayOptions configure Router.Replay. Filter and Progress are called one at a time.
type ReplayOptions struct {
	Filter    func(*Message) bool // reports whether to replay a message, and sees its Retry; nil: all
	DryRun    bool                // count only: no handler is called and nothing is written
	Discard   bool                // mark the messages as dealt with, and call no handler; they count in Matched only
	PerSecond float64             // the most messages a second; 0: no limit
	Progress  func(ReplayResult)  // called about ten times a second, and at the end
}

// ReplayResult counts the messages of a replay.
type ReplayResult struct {
	Matched   int // passed the filter
	Succeeded int
	Failed    int // failed again, and stay available
	Gone      int // awaited replay, and are no longer in Kafka
	Others    int // passed over, as they are another group's, another topic's or not shunt's; no later run counts them again
}

// Replay gives the handler of a registered topic one attempt at each of this group's dead letters
// and recorded drops, with Message.Retry filled in, under the topic's ordering and worker bounds.
// It publishes nothing, and in a shared DLQ it leaves other topics' and groups' records alone.
//
// It works beside running routers or with none, and returns when it has been through what was
// there at its start. Handler failures are counted, not returned. If ctx ends, it cancels its
// handlers and returns the counts so far with ctx's error.
//
// A message that crashed the process can kill the one that replays it.
//
// Progress is kept in consumer groups whose names begin with "<group>.shunt-replay.", and running
// routers keep it from expiring. An interrupted run resumes, and a message that failed again or was
// filtered out stays available. One that succeeded is not repeated, unless a run crashed or two ran at once.
// If progress cannot be stored, Replay stops with an error.
func (r *Router) Replay(ctx context.Context, topic string, opts ReplayOptions) (ReplayResult, error) {
	return r.replayOn(ctx, topic, opts, func(ctx context.Context, cfg *sarama.Config) (replay.Cluster, error) {
		return cluster.Open(ctx, r.brokers, cfg)
	})
}

func (r *Router) replayOn(ctx context.Context, topic string, opts ReplayOptions, dial replay.Dialer) (ReplayResult, error) {
	t, err := r.find(topic)
	if err != nil {
		return ReplayResult{}, err
	}
	if !(opts.PerSecond >= 0) {
		return ReplayResult{}, fmt.Errorf("shunt: replay %q: PerSecond is %v; give a rate, or 0 for no limit", topic, opts.PerSecond)
	}
	route := r.route(t)
	route.Lane = r.pool.Lane(t.limit)                            // the live one may be paused
	route.BatchWait = min(route.BatchWait, 100*time.Millisecond) // all its records are there already

	run := replay.Options{
		Dial: dial, Config: r.config, Route: route, Workers: min(r.workers, t.workers),
		DryRun: opts.DryRun, Discard: opts.Discard, PerSecond: opts.PerSecond,
	}
	if opts.Filter != nil {
		run.Filter = func(d *engine.Delivery) bool { return opts.Filter(newMessage(d)) }
	}
	if opts.Progress != nil {
		run.Progress = func(res replay.Result) { opts.Progress(ReplayResult(res)) }
	}
	res, err := replay.Run(ctx, run)
	if err != nil {
		err = fmt.Errorf("shunt: replay %q: %w", topic, err)
	}
	return ReplayResult(res), err
}
