// Package ledger turns the progress of a partition that a member owns into the commit to store for it.
package ledger

import (
	"slices"
	"sync"

	"github.com/shunt/shunt/internal/crash"
	"github.com/shunt/shunt/internal/engine"
	"github.com/shunt/shunt/internal/offsets"
)

// A Partition is what a ledger needs of an engine.Partition.
type Partition interface {
	Progress() engine.Progress
	Ahead() engine.Ahead
	Parked() (_ offsets.Parking, firstSeq int64)
}

// A Ledger carries a partition's commit on from the one that its claim started with. The offset and the
// list of drops move together, so no commit passes a drop that it does not list. It is safe for concurrent use.
type Ledger struct {
	partition Partition
	guard     *crash.Guard

	mu sync.Mutex // taken before the partition's and the guard's
	// commit has the offset and the list as they are now. Its finished work and witness are the last owner's.
	commit   offsets.Commit
	released bool

	parkedGuard *crash.Guard // nil until the partition has its parked messages
}

// New returns a ledger that starts at from, whose witness has the partition's Log. It is the only caller of Progress.
func New(from offsets.Commit, partition Partition, guard *crash.Guard) *Ledger {
	from.Set, from.Owner = slices.Clone(from.Set), 0
	return &Ledger{commit: from, partition: partition, guard: guard}
}

// Commit returns what is to be stored now.
func (l *Ledger) Commit() offsets.Commit {
	l.mu.Lock()
	defer l.mu.Unlock()
	// In this order the witness is at or past every record that the commit names.
	crashes := l.guard.Crashes(l.commit.Offset, l.released)
	ahead := l.partition.Ahead()
	l.advanceLocked()
	if l.parkedGuard != nil { // after the offset, so that it counts every parked record that this has passed
		parking, first := l.partition.Parked()
		l.commit.Parking, l.commit.ParkedCrashes = parking, l.parkedGuard.Crashes(first, l.released).Minus(offsets.Span(0, first))
	}

	commit, passed := l.commit, offsets.Span(0, l.commit.Offset)
	commit.Set, commit.Crashes = slices.Clone(commit.Set), crashes.Minus(passed)
	if l.released || !commit.InUse() { // so that it is never the reason for a commit, or for a section
		commit.Registered = ""
	}
	dropped := commit.Finished.Dropped.Union(ahead.Dropped).Minus(passed)
	commit.Finished = offsets.Finished{Handled: commit.Finished.Handled.Union(ahead.Handled).Minus(passed).Minus(dropped), Dropped: dropped}
	if ahead.Last.Offset >= commit.Witness.Offset {
		commit.Witness.Offset, commit.Witness.Record = ahead.Last.Offset, ahead.Last.Record
	}
	return commit
}

// Parking returns what the commit says of parked messages.
func (l *Ledger) Parking() (offsets.Parking, offsets.Crashes) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.commit.Parking, l.commit.ParkedCrashes
}

// SetParking says where the parked messages are, while they are being read. What was known of crashes
// is forgotten if they are not where they were.
func (l *Ledger) SetParking(parking offsets.Parking) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if parking.Log != l.commit.Parking.Log {
		l.commit.ParkedCrashes = offsets.Crashes{}
	}
	l.commit.Parking = parking
}

// Attach calls attach, which gives the partition its parked messages or reports false.
// From then on the partition says where they are, and guard what is known of crashes.
func (l *Ledger) Attach(guard *crash.Guard, attach func() bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if attach() {
		l.parkedGuard = guard
	}
	return l.parkedGuard != nil
}

// Drops returns the list of drops as it is now.
func (l *Ledger) Drops() offsets.List {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.advanceLocked()
	return offsets.List{ID: l.commit.ID, Set: slices.Clone(l.commit.Set)}
}

// advanceLocked moves the offset on, and lists the drops that it passes.
func (l *Ledger) advanceLocked() {
	p, c := l.partition.Progress(), &l.commit
	for _, skipped := range p.Skipped {
		l.finishLocked(skipped)
	}
	for _, r := range c.Finished.Dropped.Below(p.Next) {
		for offset := r.From; offset < r.To; offset++ {
			p.Drops = append(p.Drops, offset)
		}
	}
	c.Offset, c.Finished.Dropped = p.Next, c.Finished.Dropped.From(p.Next)
	slices.Sort(p.Drops)
	for _, offset := range p.Drops {
		c.Add(offset)
	}
	if len(p.Drops) > 0 {
		c.List = c.Fit(offsets.MaxList)
	}
}

// finishLocked has a record count as if the last owner had finished it.
func (l *Ledger) finishLocked(skipped engine.Skipped) {
	c, set := &l.commit, &l.commit.Finished.Handled
	if skipped.Dropped {
		set = &c.Finished.Dropped
	}
	*set = set.Union(offsets.Span(skipped.Offset, skipped.Offset+1))
	if skipped.Offset >= c.Witness.Offset {
		c.Witness.Offset, c.Witness.Record = skipped.Offset, skipped.Record
	}
}

// SetOwner sets or clears one of the flags by which the commit tells of the partition's owner, and reports whether that is news.
func (l *Ledger) SetOwner(flag offsets.Owner, on bool) (changed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	before := l.commit.Owner
	if l.commit.Owner &^= flag; on && !l.released {
		l.commit.Owner |= flag
	}
	return l.commit.Owner != before
}

// Release says that the partition has stopped, so that its commits no longer allow for a crash.
func (l *Ledger) Release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.released, l.commit.Owner = true, 0
}

// Shed takes offsets off the list of drops, if that is still the one with the given ID.
func (l *Ledger) Shed(id uint32, gone offsets.Set) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.commit.ID != id {
		return
	}
	l.commit.Set = l.commit.Set.Minus(gone)
	if len(l.commit.Set) == 0 {
		l.commit.List = offsets.List{}
	}
}
