package crash

import (
	"time"

	"github.com/shunt/shunt/internal/offsets"
)

// maxLookahead is the most offsets that are announced beyond a call's own. After a death each has to run alone.
const maxLookahead = 16

// A lookahead lets one commit announce the next few records too, so that quick calls do not each wait for a commit.
// It has no lock.
type lookahead struct {
	offsets offsets.Set
	length  int64 // grows while commits take more than a fifth of the time

	number   int // names offsets
	stored   int // the number that is known to be committed
	storedAt time.Time
	took     time.Duration
}

// cover makes sure that l has the offsets at, and reports whether a commit has stored that.
func (l *lookahead) cover(at offsets.Set) (stored bool) {
	if len(at.Minus(l.offsets)) > 0 {
		if time.Since(l.storedAt) < 4*l.took {
			l.length = min(2*l.length+1, maxLookahead)
		} else {
			l.length /= 2
		}
		l.offsets, l.number = at.Union(offsets.Span(at.End(), at.End()+l.length)), l.number+1
	}
	return l.stored == l.number
}

// committed notes a commit that began when l had the given number.
func (l *lookahead) committed(number int, began time.Time) {
	l.stored, l.storedAt, l.took = max(l.stored, number), time.Now(), time.Since(began)
}
