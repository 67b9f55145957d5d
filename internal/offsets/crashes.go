package offsets

import (
	"encoding/binary"
	"slices"
)

// A Suspicion is the evidence that a record kills the process. A death raises it by one, if the record may have been running.
type Suspicion uint8

// The degrees of suspicion, each named for what was true of the record at the last death.
const (
	Owned   Suspicion = iota // its partition was in use
	Near                     // it was among the next thousand or so
	Running                  // it was in a handler or about to be, perhaps beside others
	Alone                    // it was in the only handler that was running
	Blamed                   // it was so for the second time running
)

// Crashes holds the offsets under each degree of suspicion. For an offset that is under several, the highest counts.
type Crashes [Blamed + 1]Set

// crashRanges is how many ranges are stored for each degree.
var crashRanges = [len(Crashes{})]int{Owned: 2, Near: 4, Running: 32, Alone: 16, Blamed: 100}

// Empty reports whether no offset is suspected.
func (c Crashes) Empty() bool {
	return !slices.ContainsFunc(c[:], func(s Set) bool { return len(s) > 0 })
}

func (c Crashes) equal(d Crashes) bool { return slices.EqualFunc(c[:], d[:], slices.Equal) }

// Minus returns c without the given offsets.
func (c Crashes) Minus(cleared Set) Crashes {
	for i := range c {
		c[i] = c[i].Minus(cleared)
	}
	return c
}

// Survived returns c for a partition whose last owner could not commit, but is known to have lived on.
func (c Crashes) Survived() Crashes {
	c[Running], c[Alone], c[Blamed] = c[Running].Union(c[Alone]), nil, c[Blamed].Minus(c[Alone])
	return c
}

func (c Crashes) accuses() bool { return len(c[Alone]) > 0 || len(c[Blamed]) > 0 }

// unproven returns c without what could get a record blamed.
func (c Crashes) unproven() Crashes {
	c[Running], c[Alone], c[Blamed] = c[Running].Union(c[Alone]).Union(c[Blamed]), nil, nil
	return c
}

// encode returns, for each degree, a length in bytes and then ranges as in a list, counted from base.
// To save room it suspects more records than c does, and never accuses more.
func (c Crashes) encode(base int64) (raw []byte) {
	for degree, set := range c {
		switch most := crashRanges[degree]; {
		case len(set) <= most:
		case Suspicion(degree) < Alone:
			set = set.coarsen(most)
		default:
			set = set[:most]
		}
		ranges := appendRanges(nil, set, base)
		raw = append(binary.AppendUvarint(raw, uint64(len(ranges))), ranges...)
	}
	return raw
}

func decodeCrashes(raw []byte, base int64) (c Crashes, ok bool) {
	for degree := range c {
		size, n := binary.Uvarint(raw)
		if n <= 0 || size > uint64(len(raw)-n) {
			return Crashes{}, false
		}
		var err error
		if c[degree], err = decodeRanges(raw[n:][:size], base); err != nil {
			return Crashes{}, false
		}
		raw = raw[n:][size:]
	}
	return c, true
}
