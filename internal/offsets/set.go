// Package offsets holds sets of a partition's offsets, and their form in commit metadata.
package offsets

import (
	"cmp"
	"math"
	"slices"
	"sort"
)

// A Range is the offsets from From up to, but not including, To.
type Range struct{ From, To int64 }

// A Set is a list of ranges that are ascending, not empty and apart from each other.
// Its methods return new sets and leave their operands alone.
type Set []Range

// Span returns the set of the offsets from from up to, but not including, to.
func Span(from, to int64) Set {
	if from >= to {
		return nil
	}
	return Set{{from, to}}
}

// Count returns the number of offsets in s.
func (s Set) Count() (n int64) {
	for _, r := range s {
		n += r.To - r.From
	}
	return n
}

// End returns one more than the highest offset in s, or 0.
func (s Set) End() int64 {
	if len(s) == 0 {
		return 0
	}
	return s[len(s)-1].To
}

// Has reports whether offset is in s.
func (s Set) Has(offset int64) bool { return s.Overlaps(Range{offset, offset + 1}) }

// Overlaps reports whether any offset of r is in s.
func (s Set) Overlaps(r Range) bool {
	i := sort.Search(len(s), func(i int) bool { return s[i].To > r.From })
	return i < len(s) && s[i].From < r.To
}

// Intersect returns the offsets that are in both s and t.
func (s Set) Intersect(t Set) Set { return s.Minus(s.Minus(t)) }

// Union returns the offsets that are in s or in t.
func (s Set) Union(t Set) Set {
	union := slices.Grow(Set(nil), len(s)+len(t))
	for len(s) > 0 || len(t) > 0 {
		if len(s) == 0 || len(t) > 0 && t[0].From < s[0].From {
			s, t = t, s
		}
		union, s = union.Extend(s[0]), s[1:]
		if len(s) > 0 && s[0].From > union.End() && (len(t) == 0 || s.End() < t[0].From) { // the rest of s touches nothing
			union, s = append(union, s...), nil
		}
	}
	return union
}

// UnionOf returns the offsets that are in any of the sets, whose ranges may be in any order.
func UnionOf(sets []Set) (union Set) {
	all := slices.Concat(sets...)
	slices.SortFunc(all, func(a, b Range) int { return cmp.Compare(a.From, b.From) })
	for _, r := range all {
		union = union.Extend(r)
	}
	return union
}

// Minus returns the offsets that are in s and not in t.
func (s Set) Minus(t Set) (rest Set) {
	if len(s) > 0 && len(t) == 0 {
		return slices.Clone(s)
	}
	for _, r := range s {
		for len(t) > 0 && t[0].From < r.To {
			if t[0].From > r.From {
				rest = append(rest, Range{r.From, t[0].From})
			}
			r.From = max(r.From, t[0].To)
			if t[0].To > r.To {
				break // it may reach into the next range too
			}
			t = t[1:]
		}
		if r.From < r.To {
			rest = append(rest, r)
		}
	}
	return rest
}

// Within returns the offsets of s from from up to, but not including, to.
func (s Set) Within(from, to int64) Set {
	s = s[sort.Search(len(s), func(i int) bool { return s[i].To > from }):]
	s = s[:sort.Search(len(s), func(i int) bool { return s[i].From >= to })]
	if len(s) == 0 || from >= to {
		return nil
	}
	s = slices.Clone(s)
	s[0].From, s[len(s)-1].To = max(s[0].From, from), min(s.End(), to)
	return s
}

// Below returns the offsets of s that are less than offset.
func (s Set) Below(offset int64) Set { return s.Within(0, offset) }

// From returns the offsets of s that are offset or more.
func (s Set) From(offset int64) Set { return s.Within(offset, math.MaxInt64) }

// Extend adds r, which starts no earlier than the last range of s, in place.
func (s Set) Extend(r Range) Set {
	if last := len(s) - 1; last >= 0 && r.From <= s[last].To {
		s[last].To = max(s[last].To, r.To)
		return s
	}
	return append(s, r)
}

// coarsen returns a superset of s with n ranges, by closing the narrowest gaps.
func (s Set) coarsen(n int) Set {
	gaps := make([]int64, len(s)-1)
	for i := range gaps {
		gaps[i] = s[i+1].From - s[i].To
	}
	slices.Sort(gaps)
	closing := gaps[:len(s)-n]
	widest := closing[len(closing)-1]
	ties := len(closing) - slices.Index(closing, widest)

	coarse := append(make(Set, 0, len(s)), s[0])
	for _, r := range s[1:] {
		end := coarse[len(coarse)-1].To
		if gap := r.From - end; gap < widest {
			r.From = end
		} else if gap == widest && ties > 0 {
			r.From = end
			ties--
		}
		coarse = coarse.Extend(r)
	}
	return coarse
}
