package offsets

import (
	"math"
	"math/bits"
	"slices"
)

// Finished work and scattered progress are mostly short runs, for which a byte each is too much. So they are stored in Elias's gamma code:
// a number of n binary digits is n-1 zeros and then those digits. Bytes are filled from their highest bit.

func gammaBits(n uint64) int { return 2*bits.Len64(n) - 1 }

type bitWriter struct {
	raw  []byte
	bits int
}

// write appends the lowest width bits of n.
func (w *bitWriter) write(n uint64, width int) {
	for i := width - 1; i >= 0; i-- {
		if w.bits%8 == 0 {
			w.raw = append(w.raw, 0)
		}
		w.raw[w.bits/8] |= byte(n>>i&1) << (7 - w.bits%8)
		w.bits++
	}
}

// gamma appends n, which is at least 1.
func (w *bitWriter) gamma(n uint64) { w.write(n, gammaBits(n)) }

// run appends one more than the distance from end to r, and its length. It reports false if those would pass room bits.
func (w *bitWriter) run(r Range, end int64, room int) bool {
	gap, length := uint64(r.From-end)+1, uint64(r.To-r.From)
	if w.bits+gammaBits(gap)+gammaBits(length) > room {
		return false
	}
	w.gamma(gap)
	w.gamma(length)
	return true
}

type bitReader struct {
	raw  []byte
	bits int
}

func (r *bitReader) read(width int) (n uint64, ok bool) {
	if r.bits+width > 8*len(r.raw) {
		return 0, false
	}
	for range width {
		n = n<<1 | uint64(r.raw[r.bits/8]>>(7-r.bits%8)&1)
		r.bits++
	}
	return n, true
}

func (r *bitReader) gamma() (n uint64, ok bool) {
	for zeros := range 64 {
		if bit, ok := r.read(1); !ok {
			break
		} else if bit == 1 {
			rest, ok := r.read(zeros)
			return 1<<zeros | rest, ok
		}
	}
	return 0, false
}

// more reports whether anything is left but the zeros that fill the last byte.
func (r *bitReader) more() bool {
	rest := r.raw[r.bits/8:]
	return len(rest) > 0 && (rest[0]<<(r.bits%8) != 0 || slices.ContainsFunc(rest[1:], func(b byte) bool { return b != 0 }))
}

// run reads what bitWriter.run wrote.
func (r *bitReader) run(end int64) (_ Range, ok bool) {
	gap, hasGap := r.gamma()
	length, hasLength := r.gamma()
	if left := uint64(math.MaxInt64 - end); !hasGap || !hasLength || gap > left || length > left-gap {
		return Range{}, false
	}
	return Range{end + int64(gap-1), end + int64(gap-1+length)}, true
}
