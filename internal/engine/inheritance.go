package engine

import (
	"math"

	"github.com/shunt/shunt/internal/crash"
	"github.com/shunt/shunt/internal/offsets"
)

// An inheritance is what a partition's earlier owners have left to say about single records.
type inheritance struct {
	finished offsets.Set
	guard    *crash.Guard // nil if no commit can remember a crash
	until    int64        // it says nothing of the records from this offset on
}

func newInheritance(finished offsets.Set, guard *crash.Guard) inheritance {
	return inheritance{finished: finished, guard: guard, until: math.MaxInt64}
}

// look reports whether the record at offset is finished, and if not then what care it needs.
func (h *inheritance) look(offset int64) (finished bool, care crash.Care) {
	if offset >= h.until {
		return false, crash.None
	}
	return h.lookUp(offset)
}

func (h *inheritance) lookUp(offset int64) (finished bool, care crash.Care) {
	if h.finished.Has(offset) {
		return true, crash.None
	}
	var suspectsEnd int64
	if h.guard != nil {
		care, suspectsEnd = h.guard.Screen(offset)
	}
	h.until = max(suspectsEnd, h.finished.End())
	return false, care
}

// finish has a record count as finished that has not been looked at yet.
func (h *inheritance) finish(offset int64) {
	h.finished, h.until = h.finished.Union(offsets.Span(offset, offset+1)), math.MaxInt64
}
