package engine

import (
	"sort"
	"time"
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
	s.Held, s.Error = p.hold(due > 0)
	if s.Held == Free && s.Lag == 0 && s.Waiting > 0 {
		s.Held = NotDue
	}
	return s
}

// SetEnd tells p where its log ends, which it does not learn from fetches that bring nothing.
func (p *Partition) SetEnd(offset int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	in := &p.intake
	p.now = p.clock()
	if in.end <= in.next {
		in.awaited = p.now
	}
	in.end = offset
	if p.step >= 0 {
		in.sightings.add(offset, p.now, p.delay())
	}
}

// unfetched returns how many records have yet to arrive.
func (p *Partition) unfetched() int64 {
	in := &p.intake
	if p.phase == loading || p.phase == closed || p.src.End == nil {
		return 0
	}
	n := p.src.End() - in.next
	if n == 1 && !in.paused {
		n = 0 // every transaction ends in a marker, and SetEnd soon tells if this is a record
	}
	return max(0, n, in.end-in.next)
}

// oldestAge counts from the record's timestamp on a main topic, and from when it came due on a retry topic.
// Of a record that has not arrived, all that is known is how long it has been awaited.
func (p *Partition) oldestAge() time.Duration {
	var oldest entry
	switch {
	case p.window.entries.Len() > 0:
		e := *p.window.entries.At(0)
		oldest.Record, oldest.due, oldest.created = e.Record, e.due, e.created
	case p.intake.queue.Len() > 0:
		oldest.Record, oldest.due = p.intake.queue.At(0).rec, p.intake.queue.At(0).due
	case p.intake.end > p.intake.next:
		return p.now - max(p.intake.awaited, p.intake.received)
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
