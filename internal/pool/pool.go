// Package pool shares a bounded number of handler slots among topics and their partitions.
package pool

import (
	"sync"
	"sync/atomic"

	"github.com/shunt/shunt/internal/fifo"
)

// A Job is a partition with messages to run.
type Job interface {
	// Work holds a slot until it returns. A probe runs one attempt, and must end in a call
	// of the lane's Answered, Unavailable or PassProbe.
	Work(probe bool)
}

// A Pool gives its slots to lanes in turn, and each lane to its jobs in turn, so a topic with
// many busy partitions gets no more turns than one with few. A goroutine exists only while
// it holds a slot.
type Pool struct {
	contended atomic.Bool // waiting is not empty
	worker    func()      // p.work; starting a method, or passing it a turn, would allocate

	mu      sync.Mutex // guards every lane and limit too
	size    int
	limit   Limit
	waiting fifo.Queue[*Lane] // lanes that have jobs and were open when last seen
	granted fifo.Queue[turn]  // one for each goroutine that is starting
}

// A Limit bounds the slots that some lanes of one pool hold together.
type Limit struct{ free int }

// NewLimit returns a limit of n slots.
func NewLimit(n int) *Limit { return &Limit{free: n} }

// New returns a pool of n slots.
func New(n int) *Pool {
	p := &Pool{size: n, limit: Limit{free: n}}
	p.worker = p.work
	return p
}

// InUse reports whether any slot is taken.
func (p *Pool) InUse() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.limit.free < p.size
}

// A turn is a slot given to a job.
type turn struct {
	lane  *Lane
	job   Job
	probe bool
}

// dispatch starts a goroutine for each job that can have a slot. The caller holds p.mu.
func (p *Pool) dispatch() {
	for t := p.grant(); t.job != nil; t = p.grant() {
		p.granted.Push(t)
		go p.worker()
	}
	p.contended.Store(p.waiting.Len() > 0)
}

// grant takes a slot for the job whose turn it is, if there are both.
func (p *Pool) grant() turn {
	for n := p.waiting.Len(); n > 0 && p.limit.free > 0; n-- {
		l := p.waiting.Pop()
		l.listed = false
		if !l.open() {
			continue
		}
		if l.limit.free == 0 {
			l.list()
			continue
		}
		p.limit.free--
		l.limit.free--
		l.outage.probing = l.outage.on
		t := turn{l, l.jobs.Pop(), l.outage.on}
		l.list()
		return t
	}
	return turn{}
}

func (p *Pool) work() {
	p.mu.Lock()
	t := p.granted.Pop()
	p.mu.Unlock()
	defer func() {
		if t.job != nil { // a handler called runtime.Goexit, as t.Fatal does
			t.lane.change(t.release)
		}
	}()
	for t.job != nil {
		t.job.Work(t.probe)
		t = p.pass(t)
	}
}

// pass ends a turn and returns the next one for its goroutine.
func (p *Pool) pass(t turn) turn {
	p.mu.Lock()
	defer p.mu.Unlock()
	t.release()
	next := p.grant()
	p.dispatch()
	return next
}

func (t turn) release() {
	t.lane.pool.limit.free++
	t.lane.limit.free++
}
