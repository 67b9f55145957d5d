// Package crash finds a record that kills the process.
//
// A process that dies cannot say what it was doing. So each commit says beforehand what would be known if the
// process died before the next, and only a partition's last commit takes that back. With each death the
// next owner says more, about fewer records:
//
//	suspicion  before such a record runs, the commit says
//	none       that the partition is in use, once
//	Owned      which thousand or so offsets may run
//	Near       that this record runs, and if calls are quick then the next few
//	Running    that it runs, in a batch of one and with no other handler in the process
//	Alone      the same again, once the process has lived for a few seconds
//	Blamed     it does not run
//
// A call that succeeds clears its records, and so do a few that fail.
package crash

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/shunt/shunt/internal/offsets"
	"github.com/shunt/shunt/internal/pace"
)

const (
	// briefWait is how long a commit is tried that handlers can do without.
	briefWait = 500 * time.Millisecond
	// commitWait is how long a call waits for any other commit.
	commitWait = 5 * time.Second
	// calmFor is how long the process must have lived before a record runs alone for the second time. Kills from
	// outside that come in quick succession, or at a fixed time after the start, then do not meet it twice.
	calmFor = 3 * time.Second
	// dismissAfter is how long other records stay under suspicion once one is blamed. A second killer will be among the next.
	dismissAfter = 5 * time.Second
	// minReach is the least time for which a partition looks for a killer after one death, once it is past
	// the last owner's window. The killer lay within a commit interval's work of that.
	minReach = 10 * time.Second
)

var (
	// ErrBlamed is the result of a record that is not to run.
	ErrBlamed = errors.New("the message crashed the process, twice in a row while no other was being handled")
	// ErrTooSoon puts a record off for a few seconds.
	ErrTooSoon = errors.New("the process died during a message's last call; waiting to see that it does not die without it")
)

// Options configure a guard.
type Options struct {
	Stage *Stage
	// Commit returns nil once Kafka has stored a commit for which Crashes was asked after the call.
	Commit         func(context.Context) error
	CommitInterval time.Duration
	Prefetch       int
	Timeout        time.Duration // of a handler
	Partition      string
	Log            *slog.Logger // names the partition
}

// A Guard watches the records of one claim. Its methods are safe for concurrent use.
type Guard struct {
	Options
	began      time.Time
	windowEnd  int64 // no record past it can have been running at the last owner's last commit
	armed      sync.Once
	crowdedLog rate.Sometimes

	mu       sync.Mutex // is never held while another is taken
	evidence evidence
	granted  int64     // the lease that is known to be committed
	reachAt  time.Time // when leases end; zero until they are past windowEnd
}

// NewGuard returns a guard that goes on from the last owner's commit, in a log that ends at end.
func NewGuard(from offsets.Commit, end int64, opts Options) *Guard {
	g := &Guard{Options: opts, began: time.Now(), crowdedLog: rate.Sometimes{Interval: time.Minute}}
	g.windowEnd = from.Offset + min(int64(opts.Prefetch), end)
	var found bool
	if g.evidence, found = newEvidence(from.Crashes, end); found {
		g.Stage.foundAt.Store(&g.began)
	}
	if near := g.evidence.suspects[offsets.Near].Union(g.evidence.suspects[offsets.Running]); len(near) > 0 && !found {
		g.Log.Warn("the partition's last owners died; looking for a message that crashes the process", "from", near[0].From, "to", near.End())
	}
	return g
}

// NewParkedGuard returns a guard for parked messages, whose numbers lie below end. They run in no
// order, so any of them can have been running, and the caller has to Dismiss them.
func NewParkedGuard(crashes offsets.Crashes, end int64, opts Options) *Guard {
	opts.Prefetch, opts.Log = math.MaxInt, opts.Log.With("parked", true)
	return NewGuard(offsets.Commit{Crashes: crashes}, end, opts)
}

// Arm must be called before records run. Only the first call does anything. If the commit fails, a later one says the same.
func (g *Guard) Arm(ctx context.Context) {
	g.armed.Do(func() {
		g.update(func(e *evidence) { e.inUse = true })
		_ = g.commit(ctx, briefWait)
	})
}

// Care is how a record is to be run.
type Care uint8

// The kinds of care.
const (
	None     Care = iota
	Watched       // between Begin and the end of its Call
	Isolated      // likewise, and in a batch of its own
)

// Screen returns the care that a record needs, and an offset from which on none needs any.
func (g *Guard) Screen(offset int64) (care Care, until int64) {
	g.update(func(e *evidence) {
		switch degree, suspected := e.against(offsets.Span(offset, offset+1)); {
		case degree >= offsets.Running:
			care = Isolated
		case suspected:
			care = Watched
		}
		until = e.end()
	})
	return care, until
}

// Crashes forgets the offsets below passed, and returns what a commit is to say: if it is the last one what
// is known, and otherwise what would be if the process died. The caller leaves out what lies below its offset.
func (g *Guard) Crashes(passed int64, last bool) (crashes offsets.Crashes) {
	g.update(func(e *evidence) {
		e.suspects = e.suspects.Minus(offsets.Span(0, passed))
		if crashes = e.suspects; !last {
			crashes = e.ifDead()
		}
	})
	return crashes
}

// Retry lets records that are blamed run again, alone. One more death blames them anew.
func (g *Guard) Retry(at offsets.Set) { g.update(func(e *evidence) { e.retry(at) }) }

// Dismiss clears the records that the process has not died of alone.
func (g *Guard) Dismiss() { g.update((*evidence).dismiss) }

// update calls fn under the lock, after it has let go of suspicions that have run out.
func (g *Guard) update(fn func(*evidence)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	e, now := &g.evidence, time.Now()
	if owned := &e.suspects[offsets.Owned]; owned.End() > e.leased && !g.reachAt.IsZero() && now.After(g.reachAt) {
		*owned = owned.Below(e.leased)
	}
	if found := g.Stage.foundAt.Load(); found != nil && now.Sub(*found) >= dismissAfter && g.began.Sub(*found) < dismissAfter {
		e.dismiss()
	}
	fn(e)
}

// commit tries until it succeeds or wait is over.
func (g *Guard) commit(ctx context.Context, wait time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	for try := 1; ; try++ {
		if err := g.Commit(ctx); err == nil || !pace.Reconnect.Sleep(ctx, try) {
			return err
		}
	}
}
