package engine

import (
	"sort"
	"time"
)

// A Hold is a reason why a partition is not moving freely.
type Hold int

// The holds, most telling first.
const (
	Free Hold = iota
	Stuck
	Paused
	PublishFailing
	Unavailable
	BackingOff
	NotDue
)

// Status is a snapshot of a partition.
type Status struct {
	Lag       int64
	Running   int
	Waiting   int
	OldestAge time.Duration
	Drops     int64
	Held      Hold
	Error     string
}

// Status returns a snapshot of p.
func (p *Partition) Status() Status {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.now = p.clock()
	queue := &p.intake.queue
	due := sort.Search(queue.Len(), func(i int) bool { return queue.At(i).due > p.now })
	admitted := p.window.entries.Len() - p.window.settled

	s := Status{
		Lag:       int64(admitted + due),
		Running:   p.running,
		Waiting:   admitted - p.running + queue.Len(),
		OldestAge: max(0, p.oldestAge()),
		Drops:     p.drops.Set.Count(),
	}
	if due == queue.Len() {
		s.Lag += p.unfetched()
	}
	s.Held, s.Error = p.hold()
	if s.Held == Free && s.Lag == 0 && s.Waiting > 0 {
		s.Held = NotDue
	}
	return s
}

// SetEnd tells p where its log ends, which its claim does not learn while it is not fetching.
func (p *Partition) SetEnd(offset int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.intake.end = offset
}

// Fetching reports whether p is asking for records.
func (p *Partition) Fetching() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.intake.paused
}

// unfetched returns how many records have yet to arrive. If a partition asks and gets nothing,
// the offsets that are left are transaction markers or aborted records.
func (p *Partition) unfetched() int64 {
	in := &p.intake
	if in.next == 0 || p.src.End == nil {
		return 0
	}
	n := max(p.src.End(), in.end) - in.next
	if !in.paused && (n == 1 || p.now-in.received > time.Second) {
		return 0
	}
	return max(0, n)
}

// oldestAge counts from the record's timestamp on a main topic, and from when it came due on a retry topic.
func (p *Partition) oldestAge() time.Duration {
	var oldest entry
	switch {
	case p.window.entries.Len() > 0:
		e := *p.window.entries.At(0)
		oldest.Record, oldest.due, oldest.created = e.Record, e.due, e.created
	case p.intake.queue.Len() > 0:
		oldest.Record, oldest.due = p.intake.queue.At(0).rec, p.intake.queue.At(0).due
	default:
		return 0
	}
	if oldest.Record != nil {
		oldest.created = oldest.Record.Timestamp.UnixMilli()
	}
	if p.step >= 0 || oldest.created <= 0 {
		return p.now - oldest.due
	}
	return max(time.Since(time.UnixMilli(oldest.created)), p.now-oldest.due)
}

func (p *Partition) hold() (Hold, string) {
	for w := range p.timed {
		if w.stuck(p.now) {
			return Stuck, ""
		}
	}
	if p.defiant {
		return Stuck, ""
	}
	switch lane := p.route.Lane.State(); {
	case lane.Paused:
		return Paused, ""
	case p.failing > 0:
		return PublishFailing, p.publishErr.Error()
	case lane.Unavailable:
		return Unavailable, lane.Cause
	}
	hold, cause := Free, ""
	for b := range p.backoffs {
		if b.unavailable {
			return Unavailable, b.cause
		}
		hold, cause = BackingOff, b.cause
	}
	return hold, cause
}
