package produce

import "math/rand/v2"

const (
	// leastCeiling is a size of request that every broker is taken to read.
	leastCeiling = 4 << 10
	// proofs is how many probes prove a ceiling. A fault that is blind to one byte of difference
	// gets them all right once in 2.7 million times.
	proofs = 24
	// reproofs is how many probes show that a ceiling which was proven still stands.
	reproofs = 4
)

// A ceiling is the size of the largest request that a broker reads, or 0 while none is known.
//
// A broker hangs up on a larger request without a word, and so do a restart and a bad network.
// To take those for a ceiling would drop a record. What sets a ceiling apart is that it is sharp:
// one size is always answered, and one byte more never is.
type ceiling int

// A probe sends a request of the given size. It returns nil if the broker answers.
type probe func(size int) error

// exceededBy reports whether the broker is proven to hang up on every request of size bytes.
func (c *ceiling) exceededBy(size int, send probe) bool {
	if size <= leastCeiling || !hungUp(send(size)) {
		return false
	}
	if known := int(*c); known > 0 && known < size && sharp(known, reproofs, send) {
		return true
	}
	*c = 0
	if send(leastCeiling) != nil {
		return false
	}
	fits := leastCeiling
	for over := size; over-fits > 1; {
		middle := fits + (over-fits)/2
		switch err := send(middle); {
		case err == nil:
			fits = middle
		case hungUp(err):
			over = middle
		default:
			return false
		}
	}
	if sharp(fits, proofs, send) {
		*c = ceiling(fits)
	}
	return *c > 0
}

// sharp sends n probes, half of size bytes and half of one more, and reports whether just the first
// half is answered. Their order is random, so that no fault with a rhythm can pass for a ceiling.
func sharp(size, n int, send probe) bool {
	for _, i := range rand.Perm(n) {
		over := i % 2
		if err := send(size + over); over == 0 && err != nil || over == 1 && !hungUp(err) {
			return false
		}
	}
	return true
}
