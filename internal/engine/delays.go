package engine

import (
	"slices"
	"time"

	"github.com/shunt/shunt/internal/fifo"
)

// delays holds the entries that came into the window before they were due, so that a later record could.
type delays struct {
	early fifo.Heap[*entry]     // by their turn
	due   fifo.Heap[*entry]     // by offset
	keys  map[uint64]delayedKey // of those in early
}

type delayedKey struct {
	entries int
	due     time.Duration // of the last
}

// unkeyed is the keyHash of a delayed entry without a key. No key has it, so no later record's order depends on that entry.
const unkeyed = 2

func newDelays() delays {
	return delays{
		early: fifo.NewHeap(func(a, b *entry) bool { return a.turn < b.turn }),
		due:   fifo.NewHeap(func(a, b *entry) bool { return a.offset < b.offset }),
		keys:  map[uint64]delayedKey{},
	}
}

// add keeps e, and reports true, if it is not due or if an earlier entry of its key is kept. None may be due.
func (d *delays) add(e *entry, ordering Ordering, now time.Duration) bool {
	if e.due <= now && d.early.Len() == 0 {
		return false
	}
	if e.turn = e.due; ordering != Unordered && e.Record.Key != nil {
		e.hashKey()
		k := d.keys[e.keyHash]
		if k.entries > 0 || e.due > now {
			e.turn = max(e.due, k.due)
			d.keys[e.keyHash] = delayedKey{k.entries + 1, e.turn}
		}
	}
	if e.turn <= now {
		return false
	}
	if ordering == ByPartition && e.Record.Key == nil {
		e.keyHash = unkeyed
	}
	d.early.Push(e)
	return true
}

// first returns the oldest entry that is due, or nil. It sets the alarm for the next one.
func (d *delays) first(a *alarm) *entry {
	for d.early.Len() > 0 && a.reached(d.early.First().turn) {
		e := d.early.Pop()
		if k := d.keys[e.keyHash]; k.entries > 1 {
			d.keys[e.keyHash] = delayedKey{k.entries - 1, k.due}
		} else {
			delete(d.keys, e.keyHash)
		}
		d.due.Push(e)
	}
	if d.due.Len() == 0 {
		return nil
	}
	return d.due.First()
}

// soonest returns when the next entry that has to wait may go, if there is one.
func (d *delays) soonest() (_ time.Duration, ok bool) {
	if d.early.Len() == 0 {
		return 0, false
	}
	return d.early.First().turn, true
}

// pop removes the entry that first returned.
func (d *delays) pop() *entry { return d.due.Pop() }

// rework calls keep for each entry, which may change when that is due, and removes those for which it reports false.
func (d *delays) rework(ordering Ordering, now time.Duration, keep func(*entry) bool) {
	all := slices.AppendSeq(slices.Collect(d.early.All()), d.due.All())
	slices.SortFunc(all, byOffset)
	*d = newDelays()
	for _, e := range all {
		if keep(e) && !d.add(e, ordering, now) {
			d.due.Push(e)
		}
	}
}

// count returns how many entries are not due, and how many are due and wait behind one of those.
func (d *delays) count(now time.Duration) (notDue, behind int) {
	for e := range d.early.All() {
		if e.due > now {
			notDue++
		} else if e.turn > now {
			behind++
		}
	}
	return notDue, behind
}
