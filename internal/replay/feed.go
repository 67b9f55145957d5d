package replay

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/cluster"
	"github.com/shunt/shunt/internal/engine"
	"github.com/shunt/shunt/internal/header"
	"github.com/shunt/shunt/internal/offsets"
)

// A feed is the claim and the session of one partition in a replay.
type feed struct {
	r       *run
	task    Task
	guard   *guard
	ctx     context.Context
	records chan *sarama.ConsumerMessage
	saved   cluster.Commit
	read    int64 // the offset below which the reader has seen everything

	mu       sync.Mutex
	paused   chan struct{} // closed when the engine wants more; nil while it does
	passed   int64         // below this, every record that was fed has had its attempt
	failed   string        // the list of those that failed, as the engine encodes it
	filtered offsets.List  // left out by the filter
	handled  offsets.Set   // successes beyond passed, when the run was interrupted

	// histories holds, by offset, the header.Meta of fed records whose headers interceptors may have changed.
	histories sync.Map
}

func (f *feed) Topic() string                            { return f.task.Partition.Topic }
func (f *feed) Partition() int32                         { return f.task.Partition.ID }
func (f *feed) Messages() <-chan *sarama.ConsumerMessage { return f.records }
func (f *feed) Context() context.Context                 { return f.ctx }

func (f *feed) MarkMessage(msg *sarama.ConsumerMessage, metadata string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.passed, f.failed = msg.Offset+1, metadata
}

// progress returns the commit that leaves available all that has not succeeded.
func (f *feed) progress() cluster.Commit {
	f.mu.Lock()
	defer f.mu.Unlock()
	failed, _ := offsets.Decode(f.failed)
	left := f.task.Progress
	// What was done before this run stays done, even where these lists have merged over it.
	done := offsets.Span(0, f.passed).Minus(failed.Set).Minus(f.filtered.Set).Union(f.handled)
	left.Set = left.Set.Minus(done)
	return cluster.Commit{Offset: left.Offset, Metadata: left.Encode(offsets.MaxMetadata)}
}

func (f *feed) run(ctx context.Context) error {
	f.ctx, f.records = ctx, make(chan *sarama.ConsumerMessage, 1024)
	p := f.r.Route.Open(f, f, engine.Controls{Fetch: f.fetch, Replay: &engine.Replay{Meta: f.takeMeta, Done: f.r.done}})
	p.Start(offsets.Commit{})
	var wg sync.WaitGroup
	wg.Go(p.Run)
	err := f.r.client.Scan(ctx, f.task.Partition, f.task.Progress.Set, f.feed)
	close(f.records)
	wg.Wait()
	if err == nil || ctx.Err() != nil {
		err = context.Cause(ctx)
	}

	handled := p.Handled()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.records, f.handled = nil, handled
	if err == nil {
		f.passed = f.task.Progress.Offset
	}
	return err
}

// fetch is the engine's switch. It is never turned the same way twice in a row.
func (f *feed) fetch(on bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if on {
		close(f.paused)
		f.paused = nil
	} else {
		f.paused = make(chan struct{})
	}
}

// feed gives the engine the wanted records of one fetch.
func (f *feed) feed(recs []*sarama.ConsumerMessage, next int64) error {
	if err := f.r.client.Retry(f.ctx, func() error { return f.guard.check(f.r.client) }); err != nil {
		return err
	}
	if !f.task.DLQ {
		f.r.gone.Add(f.task.Progress.Set.From(f.read).Below(next).Count() - int64(len(recs)))
		f.read = next
	}
	recs = f.choose(recs)
	if f.r.DryRun {
		f.r.matched.Add(int64(len(recs)))
		return nil
	}
	for _, rec := range recs {
		if err := f.r.admit(f.ctx); err != nil {
			return err
		}
		f.r.matched.Add(1)
		select {
		case f.records <- rec:
			continue
		default:
		}
		select {
		case f.records <- rec:
		case <-f.ctx.Done():
			return f.ctx.Err()
		}
	}

	f.mu.Lock()
	paused := f.paused
	f.mu.Unlock()
	if paused != nil {
		select {
		case <-paused:
		case <-f.ctx.Done():
		}
	}
	return f.ctx.Err()
}

// choose removes the records of other topics and groups, applies the interceptors, and removes the
// records that the filter refuses.
func (f *feed) choose(recs []*sarama.ConsumerMessage) []*sarama.ConsumerMessage {
	route := f.r.Route
	recs = slices.DeleteFunc(recs, func(rec *sarama.ConsumerMessage) bool {
		if f.task.DLQ {
			return !header.BelongsTo(rec.Headers, route.Topic, route.Group)
		}
		return rec.Topic != route.Topic && header.OtherGroup(rec.Headers, route.Group) != ""
	})
	intercepted := len(route.Interceptors) > 0
	if f.r.Filter == nil && !intercepted {
		return recs
	}
	f.r.callbacks.Lock()
	defer f.r.callbacks.Unlock()
	return slices.DeleteFunc(recs, func(rec *sarama.ConsumerMessage) bool {
		meta := f.meta(rec)
		route.Intercept(f.ctx, rec)
		if f.r.Filter != nil && !f.r.Filter(&engine.Delivery{Record: rec, Meta: &meta}) {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.filtered.Add(rec.Offset)
			return true
		}
		if intercepted && !f.r.DryRun {
			f.histories.Store(rec.Offset, meta)
		}
		return false
	})
}

// takeMeta returns the history of a record that was fed. It is called once for each.
func (f *feed) takeMeta(rec *sarama.ConsumerMessage) header.Meta {
	if meta, ok := f.histories.LoadAndDelete(rec.Offset); ok {
		return meta.(header.Meta)
	}
	return f.meta(rec)
}

// meta returns a record's history. A drop leaves no note of its last attempts, so one is assumed.
func (f *feed) meta(rec *sarama.ConsumerMessage) header.Meta {
	route := f.r.Route
	switch {
	case f.task.DLQ:
		m := header.Unknown(route.Topic)
		m.Group, m.OriginalTimestamp = route.Group, rec.Timestamp
		m.Read(rec.Headers)
		return m
	case rec.Topic == route.Topic:
		return route.FirstMeta(rec)
	default:
		m := route.HopMeta(rec)
		m.Attempts++
		return m
	}
}

// admit waits until the rate limit lets another message out.
func (r *run) admit(ctx context.Context) error {
	if r.limiter == nil {
		return nil
	}
	select {
	case r.out <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case <-time.After(r.limiter.Reserve().Delay()):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *run) done(succeeded bool) {
	if succeeded {
		r.succeeded.Add(1)
	} else {
		r.failed.Add(1)
	}
	if r.out != nil {
		<-r.out
	}
}
