package engine

import (
	"context"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/offsets"
	"github.com/shunt/shunt/internal/telemetry"
)

// A phase is a stage in a partition's life. It only ever advances.
type phase int

const (
	loading  phase = iota // records are taken in, but none runs before Start
	live                  // messages run
	draining              // only messages below the highest one started may start
	halted                // handlers are canceled; results are still recorded
	closed                // nothing more is recorded
)

// A Partition runs the messages of one claim. Its methods are safe for concurrent use.
type Partition struct {
	route *Route
	claim Claim
	sess  Session
	src   Controls
	topic string
	id    int32
	step  int       // of the chain that feeds this topic, or -1
	epoch time.Time // instants are durations since it, which is cheaper than time.Now

	ctx     context.Context // the handlers'
	cancel  context.CancelFunc
	changed chan struct{} // wakes Run while it waits for work to end

	// mu guards all that follows, and is never held while a handler runs.
	mu    sync.Mutex
	phase phase
	now   time.Duration // a recent reading of the clock

	intake    intake
	scheduler scheduler
	window    window
	alarm     alarm

	submitted  bool // the lane holds a turn for p that has not begun
	awaited    bool // Run listens on changed
	defiant    bool // a handler has long outlived its canceled context
	running    int  // messages in handlers
	publishing int  // publishes under way
	failing    int  // of those, the ones that have failed once
	publishErr error
	commitErr  error // while it is set, no handler starts
	fetchHold  Hold
	fetchErr   error
	startedAt  time.Duration // when a handler last started
	backoffs   map[*backoff]struct{}
	timed      map[*worker]struct{} // the workers whose handlers have a timeout
	started    int64                // the highest offset given to a handler
	successes  int                  // not counted in the metrics yet

	// mark is what Session.MarkMessage is called with: the last record that the window passed.
	mark     sarama.ConsumerMessage
	unmarked bool
	markedAt time.Duration
	drops    offsets.List
	metadata string // drops as encoded, unless stale
	stale    bool
}

// Open returns the partition for a claim. The caller must call Run or Stop, and nothing runs before Start.
func (r *Route) Open(sess Session, claim Claim, src Controls) *Partition {
	p := &Partition{
		route: r, claim: claim, sess: sess, src: src, topic: claim.Topic(), id: claim.Partition(), step: -1, epoch: time.Now(),
		changed: make(chan struct{}, 1), backoffs: map[*backoff]struct{}{}, timed: map[*worker]struct{}{}, started: -1,
		scheduler: newScheduler(r.Ordering, r.BatchSize),
	}
	if src.Replay == nil {
		p.step = r.step(p.topic)
	}
	p.mark = sarama.ConsumerMessage{Topic: p.topic, Partition: p.id, Offset: -1}
	ctx := context.WithoutCancel(sess.Context()) // a drain outlasts it
	if r.Tracer != nil {
		ctx = telemetry.Detach(ctx)
	}
	p.ctx, p.cancel = context.WithCancel(ctx)
	r.Budget.add(1)
	return p
}

// Start lets messages run, given the commit that the claim starts from. Every mark carries its list of drops on.
func (p *Partition) Start(from offsets.Commit) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.phase == loading {
		p.phase, p.mark.Offset, p.drops, p.stale = live, from.Offset-1, from.List, true
		p.intake.next = max(p.intake.next, from.Offset)
		p.schedule()
	}
}

// Run receives the records of the claim until it ends, and then stops.
func (p *Partition) Run() {
	p.Receive(p.claim.Messages())
	if p.src.Replay != nil {
		p.await(p.finished, p.sess.Context().Done())
	}
	p.Stop()
}

func (p *Partition) clock() time.Duration { return time.Since(p.epoch) }

// finished reports whether every record taken in is settled.
func (p *Partition) finished() bool { return p.intake.queue.Len() == 0 && p.window.entries.Len() == 0 }

// await blocks until done, which is called under the lock, reports true. It reports false if abort closes first.
func (p *Partition) await(done func() bool, abort <-chan struct{}) bool {
	for {
		p.mu.Lock()
		ok := done()
		p.awaited = !ok
		p.mu.Unlock()
		if ok {
			return true
		}
		select {
		case <-p.changed:
		case <-abort:
			return false
		}
	}
}

// notify has await look again. The caller holds the lock.
func (p *Partition) notify() {
	if p.awaited {
		select {
		case p.changed <- struct{}{}:
		default:
		}
	}
}
