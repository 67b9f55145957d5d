package pool

import (
	"sync/atomic"

	"github.com/shunt/shunt/internal/fifo"
)

// A Lane is the queue of one topic's jobs. A pause or an outage holds them all.
type Lane struct {
	pool  *Pool
	limit *Limit

	// Workers read these between messages, without the pool's lock.
	paused   atomic.Bool
	down     atomic.Bool // in an outage
	watching atomic.Bool // a message said Unavailable, and none has answered since

	jobs   fifo.Queue[Job]
	listed bool // in pool.waiting
	outage outage
}

// Lane returns a new lane whose jobs also count against limit.
func (p *Pool) Lane(limit *Limit) *Lane { return &Lane{pool: p, limit: limit} }

// Submit calls job.Work on another goroutine when the job's turn comes. It does not block.
func (l *Lane) Submit(job Job) {
	l.change(func() { l.jobs.Push(job) })
}

// Withdraw forgets job if it is still waiting.
func (l *Lane) Withdraw(job Job) {
	l.change(func() { l.jobs.DeleteFunc(func(j Job) bool { return j == job }) })
}

// SetPaused holds or releases the lane's jobs.
func (l *Lane) SetPaused(paused bool) {
	l.change(func() { l.paused.Store(paused) })
}

// Holds reports whether the lane forbids starting a handler: in a pause any, and in an outage any but a probe.
func (l *Lane) Holds(probe bool) bool { return l.paused.Load() || !probe && l.down.Load() }

// Contended reports whether any job in the pool is waiting for a slot.
func (l *Lane) Contended() bool { return l.pool.contended.Load() }

// State says why a lane is held.
type State struct {
	Paused      bool
	Unavailable bool
	Cause       string // of the outage
}

// State returns why the lane is held.
func (l *Lane) State() State {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	// An outage that nothing is left to probe holds nothing up, though only a probe ends it.
	lapsed := l.jobs.Len() == 0 && l.outage.mayProbe()
	return State{l.paused.Load(), l.outage.on && !lapsed, l.outage.cause}
}

// change runs fn under the pool's lock, and then starts whatever may start.
func (l *Lane) change(fn func()) {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	fn()
	if l.outage.on != l.down.Load() {
		l.down.Store(l.outage.on)
	}
	l.list()
	l.pool.dispatch()
}

// open reports whether the lane has a job that lacks only a slot.
func (l *Lane) open() bool {
	return l.jobs.Len() > 0 && !l.paused.Load() && (!l.outage.on || l.outage.mayProbe())
}

func (l *Lane) list() {
	if !l.listed && l.open() {
		l.listed = true
		l.pool.waiting.Push(l)
	}
}
