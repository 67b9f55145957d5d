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
	if guard == nil {
		return inheritance{finished: finished, until: finished.End()}
	}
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
	if finished = h.finished.Has(offset); !finished && h.guard != nil {
		care, h.until = h.guard.Screen(offset)
		h.until = max(h.until, h.finished.End())
	}
	return finished, care
}
