package engine

import "github.com/shunt/shunt/internal/offsets"

// Progress is how far a partition has come.
type Progress struct {
	Next    int64     // every record below this offset is settled
	Drops   []int64   // those of them that were dropped or failed, and that no earlier Progress has named
	Skipped []Skipped // wherever they are, likewise
}

// A Skipped is a record that was given up on out of turn. It counts as finished whatever the earlier ones of its key do.
type Skipped struct {
	offsets.Witness
	Dropped bool
}

// Progress returns how far p has come since Start. Only one caller may use it, as it names each drop once.
func (p *Partition) Progress() Progress {
	p.mu.Lock()
	defer p.mu.Unlock()
	progress := Progress{Next: p.frontLocked(), Drops: p.window.takeDrops(), Skipped: p.skipped}
	p.skipped = nil
	return progress
}

// frontLocked returns the offset of the oldest record that has not settled, fetched or not.
func (p *Partition) frontLocked() int64 {
	if first := p.window.first(); first != nil {
		return first.offset
	}
	return p.intake.front()
}

// Ahead is what has settled beyond the oldest record that has not. Its sets must not be changed.
type Ahead struct {
	offsets.Finished
	// OutOfTurn holds the successes that are not finished, as an earlier record in their order is not.
	// If that one runs again they must too, or an older value would be the last.
	OutOfTurn offsets.Set
	Last      offsets.Witness // of the last record received; its Offset is -1 if there is none
}

// Ahead returns what has settled beyond Progress.
func (p *Partition) Ahead() Ahead {
	p.mu.Lock()
	defer p.mu.Unlock()
	ahead := p.window.ahead()
	ahead.Last = p.intake.last
	return ahead
}
