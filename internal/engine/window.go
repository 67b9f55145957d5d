package engine

import (
	"cmp"
	"time"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/fifo"
	"github.com/shunt/shunt/internal/offsets"
	"github.com/shunt/shunt/internal/telemetry"
)

// A state is where an entry is on its way.
type state uint8

const (
	waiting    state = iota // for its turn, or in a backoff
	running                 // a worker owns its Delivery and trail
	publishing              // its forward owns the record's bytes
	settled
	dropped // settled too
)

// An entry is a record in the window.
type entry struct {
	Delivery
	stored *sarama.ConsumerMessage // Record as it is in the log, if interceptors have seen it
	trail  *trail                  // nil until there is something to remember
	key    *keyQueue               // under ByKey, while it holds or awaits its key

	offset  int64
	size    int64
	fetched time.Duration
	due     time.Duration
	created int64 // the timestamp of Record in Unix milliseconds, once it is publishing
	state   state
	owned   bool // Record is detached
}

// forget readies e for another record. Its key is released already, and push sets the other fields.
// Zeroing all of e would cost write barriers for pointers that are nil already.
func (e *entry) forget() {
	e.Record, e.created, e.owned = nil, 0, false
	if e.trail != nil || e.Meta != nil || e.stored != nil {
		e.trail, e.Meta, e.stored = nil, nil, nil
	}
}

// original returns the record as it is in the log.
func (e *entry) original() *sarama.ConsumerMessage { return cmp.Or(e.stored, e.Record) }

// A window turns records that settle in any order into an offset that is safe to mark.
type window struct {
	// entries is in fetch order, and its first is never settled. Offsets have gaps,
	// so an entry's position cannot be computed from its offset.
	entries fifo.Queue[*entry]
	settled int      // how many of entries are
	spare   []*entry // forgotten
}

func (w *window) push(q queued) *entry {
	if len(w.spare) == 0 {
		chunk := make([]entry, 1+min(w.entries.Len(), 63))
		for i := range chunk {
			w.spare = append(w.spare, &chunk[i])
		}
	}
	e := w.spare[len(w.spare)-1]
	w.spare = w.spare[:len(w.spare)-1]
	e.Record, e.offset, e.size, e.fetched, e.due = q.rec, q.rec.Offset, q.size, q.fetched, q.due
	if q.stored != nil {
		e.stored = q.stored
	}
	w.entries.Push(e)
	return e
}

// settle records the outcome of e, which must not be used afterwards, and moves the window's
// front past all that is settled.
func (p *Partition) settle(e *entry, outcome telemetry.Outcome) {
	if outcome == telemetry.Success {
		p.successes++
	} else {
		p.route.Metrics.Processed(outcome, 1)
	}
	if p.src.Replay != nil {
		p.src.Replay.Done(outcome == telemetry.Success)
	}
	p.intake.bytes -= e.size
	e.forget()
	e.state = settled
	if outcome == telemetry.Dropped || outcome == telemetry.Failed {
		e.state = dropped
	}

	w := &p.window
	w.settled++
	for w.entries.Len() > 0 && (*w.entries.At(0)).state >= settled {
		first := w.entries.Pop()
		if first.state == dropped {
			p.drops.Add(first.offset)
			p.stale = true
		}
		p.mark.Offset, p.unmarked = first.offset, true
		first.state = waiting
		w.spare = append(w.spare, first)
		w.settled--
	}
}

// flush marks what the window has passed. The list of drops goes in the same mark, so no commit
// can have one without the other. Marks are gathered for up to a tick while there is more to do.
func (p *Partition) flush() {
	p.route.Metrics.Processed(telemetry.Success, p.successes)
	p.successes = 0
	p.passGap()
	if !p.unmarked {
		return
	}
	if p.stale {
		p.metadata, p.stale = p.drops.Encode(p.route.Budget.metadataLimit()), false
	}
	p.sess.MarkMessage(&p.mark, p.metadata)
	p.unmarked, p.markedAt = false, p.clock()
}

// passGap moves the mark of an empty window up to the next record, over offsets that have none to deliver.
func (p *Partition) passGap() {
	in := &p.intake
	if p.phase == loading || p.window.entries.Len() > 0 {
		return
	}
	next := in.next
	if in.queue.Len() > 0 {
		next = in.queue.At(0).rec.Offset
	}
	if next-1 > p.mark.Offset {
		p.mark.Offset, p.unmarked = next-1, true
	}
}

// Drops returns the list of drops as of the mark.
func (p *Partition) Drops() offsets.List {
	p.mu.Lock()
	defer p.mu.Unlock()
	return offsets.List{ID: p.drops.ID, Set: append(offsets.Set(nil), p.drops.Set...)}
}

// Shed takes offsets off the list of drops with the given ID.
func (p *Partition) Shed(id uint32, gone offsets.Set) {
	p.mu.Lock()
	defer p.mu.Unlock()
	rest := p.drops.Set.Minus(gone)
	if p.phase != live || p.drops.ID != id || rest.Count() == p.drops.Set.Count() {
		return
	}
	if p.drops.Set = rest; len(rest) == 0 {
		p.drops = offsets.List{}
	}
	p.stale, p.unmarked = true, true
	p.flush()
}

// Handled returns the offsets that are past the mark and yet settled without being dropped.
func (p *Partition) Handled() offsets.Set {
	p.mu.Lock()
	defer p.mu.Unlock()
	var handled offsets.Set
	for i := range p.window.entries.Len() {
		if e := *p.window.entries.At(i); e.state == settled {
			handled = append(handled, offsets.Range{From: e.offset, To: e.offset + 1})
		}
	}
	return handled.Union(nil)
}
