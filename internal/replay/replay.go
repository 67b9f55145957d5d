package replay

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/shunt/shunt/internal/cluster"
	"github.com/shunt/shunt/internal/engine"
	"github.com/shunt/shunt/internal/offsets"
	"github.com/shunt/shunt/internal/pace"
)

const (
	reportInterval = 100 * time.Millisecond
	saveInterval   = time.Second
	// lastSave is how long an interrupted run may take to store its progress.
	lastSave = 10 * time.Second
)

// Result counts what a run has done.
type Result struct {
	Matched   int
	Succeeded int
	Failed    int
	Gone      int
}

// Options configure a run.
type Options struct {
	Dial    Dialer
	Config  *sarama.Config
	Route   *engine.Route // for this run alone
	Workers int           // the most handlers that can run at once

	Filter    func(*engine.Delivery) bool // may be nil
	DryRun    bool
	PerSecond float64
	Progress  func(Result) // may be nil
}

type run struct {
	Options
	client Cluster
	feeds  []*feed

	callbacks                        sync.Mutex // Filter and Progress are called one at a time
	matched, succeeded, failed, gone atomic.Int64
}

// Run replays the route's messages that were given up on, and returns when it has been through
// those that were there at its start, or ctx ends.
func Run(ctx context.Context, opts Options) (Result, error) {
	r := &run{Options: opts}
	r.Route.Count = r.count
	if opts.PerSecond > 0 {
		limit(r.Route, opts.PerSecond)
	}
	cfg := *opts.Config
	cfg.Metadata.AllowAutoTopicCreation = false
	cfg.Consumer.Fetch.Default = min(cfg.Consumer.Fetch.Default, opts.Route.Budget.FetchSize(r.width()))
	r.Config = &cfg

	var err error
	if r.client, err = r.Dial(ctx, r.Config); err != nil {
		return Result{}, err
	}
	defer r.client.Close()
	sources := Sources{Group: r.Route.Group, Topic: r.Route.Topic, Consumed: r.Route.Consumed(), DLQ: r.Route.Chain.DLQ}
	tasks, err := sources.Plan(ctx, r.client, r.Route.Log.Logger)
	if err != nil {
		return Result{}, err
	}
	guards := map[string]*guard{}
	for _, task := range tasks {
		topic := task.Partition.Topic
		if guards[topic] == nil {
			guards[topic] = &guard{topic: topic, id: task.TopicID}
		}
		guards[topic].trust += trustPerTask
		r.gone.Add(task.Gone)
		r.feeds = append(r.feeds, newFeed(r, task, guards[topic]))
	}
	// Saving before anything is handled shows at once whether progress can be kept.
	if err := r.save(ctx, r.client); err != nil {
		return Result{}, err
	}
	err = errors.Join(r.feedAll(ctx), r.saveLast(ctx))
	r.report()
	return r.result(), err
}

// limit has route start perSecond messages a second, in batches of at most a tenth of that.
func limit(route *engine.Route, perSecond float64) {
	perSecond = min(perSecond, 1e9) // more than any handler can do, and less than overflows
	route.BatchSize = max(1, min(route.BatchSize, int(perSecond/10)))
	burst := route.BatchSize + int(min(perSecond/100, 1000)) // timers are not finer than a hundredth of a second
	limiter := rate.NewLimiter(rate.Limit(perSecond), burst)
	limiter.AllowN(time.Now(), burst-1) // the first second gets no more than the others
	route.Gates = append(route.Gates, pace.NewGate(limiter))
}

func (r *run) count(outcome engine.Outcome, n int) {
	switch outcome {
	case engine.Success:
		r.succeeded.Add(int64(n))
	case engine.Failed:
		r.failed.Add(int64(n))
	default: // it was cut short, and stays available
	}
}

// width is how many partitions are read at once.
func (r *run) width() int { return min(max(r.Workers, 4), 64) }

// feedAll goes through the topics one by one, as a key can be in several.
func (r *run) feedAll(ctx context.Context) error {
	ticking, stop := context.WithCancel(ctx)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop()
	wg.Go(func() { pace.Every(ticking, reportInterval, r.report) })
	wg.Go(func() { pace.Every(ticking, saveInterval, func() { _ = r.save(ticking, r.client) }) }) // the last save reports errors

	for rest := r.feeds; len(rest) > 0; {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(r.width())
		for topic := rest[0].task.Partition.Topic; len(rest) > 0 && rest[0].task.Partition.Topic == topic; rest = rest[1:] {
			f := rest[0]
			group.Go(func() error { return f.run(ctx) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) result() Result {
	res := Result{Succeeded: int(r.succeeded.Load()), Failed: int(r.failed.Load()), Gone: int(r.gone.Load())}
	res.Matched = int(r.matched.Load()) // read last, so that it is never the smaller
	return res
}

func (r *run) report() {
	if r.Progress != nil {
		r.callbacks.Lock()
		defer r.callbacks.Unlock()
		r.Progress(r.result())
	}
}

// save stores the progress that has changed.
func (r *run) save(ctx context.Context, client Cluster) error {
	if r.DryRun {
		return nil
	}
	var gone error
	for _, f := range r.feeds {
		commit := f.ledger.commit()
		if f.saved != nil && commit.Equal(*f.saved) {
			continue
		}
		err := client.Retry(ctx, func() error {
			if err := f.guard.check(client); err != nil {
				return err
			}
			return client.Commit(offsets.ProgressGroup(r.Route.Group, r.Route.Topic), cluster.Outsider,
				map[cluster.Partition]offsets.Commit{f.task.Partition: commit})
		})
		if errors.Is(err, cluster.ErrRecreated) || errors.Is(err, sarama.ErrUnknownTopicOrPartition) {
			gone = err // the other topics' progress still holds
			continue
		}
		if err != nil {
			return err
		}
		f.saved = &commit
	}
	return gone
}

// saveLast saves even if ctx has ended, which cut the run's own connections.
func (r *run) saveLast(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(context.WithoutCancel(ctx), lastSave,
		errors.New("timed out saving progress; the next run repeats what came after the last save"))
	defer cancel()
	client, err := r.Dial(ctx, r.Config)
	if err != nil {
		return err
	}
	defer client.Close()
	return r.save(ctx, client)
}
