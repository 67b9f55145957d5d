package crash

import (
	"math"
	"slices"

	"github.com/shunt/shunt/internal/offsets"
)

// lease is how many offsets one commit allows to run, among records that are only suspected for their partition.
const lease = 1024

// failuresToAcquit is how many failed calls clear a record. One does not: it may kill once its dependency answers.
const failuresToAcquit = 4

// evidence is what is known against the records of one partition. It does no I/O and has no lock.
type evidence struct {
	suspects offsets.Crashes // no offset is under two degrees
	inUse    bool            // any record may be running
	leased   int64           // of those that are Owned, only the ones below this offset may be running
	exposed  offsets.Set     // of those under more suspicion, only these
	next     lookahead       // and of those that are Near, these too
	failures map[int64]int   // of calls that were announced, by offset
}

// newEvidence takes over what the last owner left, for a log that ends at end. It reports whether
// the last death was the one that got a record blamed.
func newEvidence(left offsets.Crashes, end int64) (e evidence, found bool) {
	e.failures = map[int64]int{}
	var higher offsets.Set
	for degree := len(left) - 1; degree >= 0; degree-- {
		e.suspects[degree] = left[degree].Below(end).Minus(higher)
		higher = higher.Union(left[degree])
	}
	return e, len(left[offsets.Blamed].Intersect(left[offsets.Alone])) > 0
}

// against returns the highest suspicion on any of the offsets, and false if there is none.
func (e *evidence) against(at offsets.Set) (offsets.Suspicion, bool) {
	for degree := len(e.suspects) - 1; degree >= 0; degree-- {
		if slices.ContainsFunc(at, e.suspects[degree].Overlaps) {
			return offsets.Suspicion(degree), true
		}
	}
	return 0, false
}

// end returns an offset from which on no record is suspected.
func (e *evidence) end() (end int64) {
	for _, set := range e.suspects {
		end = max(end, set.End())
	}
	return end
}

// ifDead returns what would be known if the process died now.
func (e *evidence) ifDead() offsets.Crashes {
	dead := e.suspects
	for degree := offsets.Near; degree < offsets.Blamed; degree++ {
		dead[degree+1] = dead[degree+1].Union(e.exposed.Intersect(e.suspects[degree]))
	}
	dead[offsets.Near] = dead[offsets.Near].Union(e.suspects[offsets.Owned].Below(e.leased))
	dead[offsets.Running] = dead[offsets.Running].Union(e.next.offsets.Intersect(e.suspects[offsets.Near]))
	if e.inUse {
		dead[offsets.Owned] = offsets.Span(0, math.MaxInt64)
	}
	return dead
}

// failed counts a call that returned an error.
func (e *evidence) failed(at offsets.Set) {
	var harmless offsets.Set
	for _, r := range at {
		for offset := r.From; offset < r.To; offset++ {
			if e.failures[offset]++; e.failures[offset] >= failuresToAcquit {
				harmless = harmless.Extend(offsets.Range{From: offset, To: offset + 1})
			}
		}
	}
	e.acquit(harmless)
}

// acquit clears records. Those that are only Owned cost nothing more, and go when the commit passes them.
func (e *evidence) acquit(at offsets.Set) {
	for degree := offsets.Near; degree < offsets.Blamed; degree++ {
		e.suspects[degree] = e.suspects[degree].Minus(at)
	}
}

// dismiss clears the records that the process has not died of alone.
func (e *evidence) dismiss() { clear(e.suspects[:offsets.Alone]) }

func (e *evidence) retry(at offsets.Set) {
	blamed, alone := &e.suspects[offsets.Blamed], &e.suspects[offsets.Alone]
	*alone, *blamed = alone.Union(blamed.Intersect(at)), blamed.Minus(at)
}
