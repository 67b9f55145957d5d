package offsets

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
)

// MaxList is the most metadata that a List takes.
const MaxList = 3000

// version starts the metadata of a List. The rest is unpadded URL-safe base64 of unsigned
// varints: the ID, then for each range its distance from the end of the last and its length.
const version = "shunt1:"

// maxRanges bounds a List's memory between two calls of Fit.
const maxRanges = 2 * MaxList

// A List is a set of offsets that is kept in a commit's metadata. Where room runs out it
// takes in offsets that were never added; it loses none.
type List struct {
	// ID tells a list of drops from an earlier one of its partition, whose offsets may
	// recur after the group is rewound. Replay progress holds the ID of the list it is about.
	ID  uint32
	Set Set
	// Merged says that Set has taken in offsets that were never added.
	Merged bool
}

// Add puts offset in the list. It is cheap for offsets that come in ascending order.
func (l *List) Add(offset int64) {
	r := Range{offset, offset + 1}
	switch {
	case len(l.Set) == 0:
		l.ID, l.Set = WholeLog+1+rand.Uint32N(math.MaxUint32-WholeLog), Set{r}
	case offset >= l.Set[len(l.Set)-1].From:
		l.Set = l.Set.Extend(r)
	default:
		l.Set = l.Set.Union(Set{r})
	}
	if len(l.Set) > maxRanges {
		l.Set, l.Merged = l.Set.coarsen(maxRanges/2), true
	}
}

// Fit returns l with ranges merged until its metadata takes at most limit bytes, or it has just one.
func (l List) Fit(limit int) List {
	for size := len(l.encode()); size > limit && len(l.Set) > 1; size = len(l.encode()) {
		// Merge a little more than needed, so that the next few offsets fit as they are.
		l.Set, l.Merged = l.Set.coarsen(max(1, len(l.Set)*limit/size*15/16)), true
	}
	return l
}

func (l List) encode() string {
	id := binary.AppendUvarint(nil, uint64(l.ID))
	if l.Merged { // a varint with a byte to spare, which every release reads as the same number
		id[len(id)-1] |= 0x80
		id = append(id, 0)
	}
	return version + base64.RawURLEncoding.EncodeToString(appendRanges(id, l.Set, 0))
}

// appendRanges counts the first range's distance from end.
func appendRanges(raw []byte, set Set, end int64) []byte {
	for _, r := range set {
		raw = binary.AppendUvarint(raw, uint64(r.From-end))
		raw = binary.AppendUvarint(raw, uint64(r.To-r.From))
		end = r.To
	}
	return raw
}

// decodeList reads what encode wrote. Other text gives an error and the zero List.
func decodeList(metadata string) (List, error) {
	text, ok := strings.CutPrefix(metadata, version)
	if !ok {
		return List{}, fmt.Errorf("commit metadata does not start with %q", version)
	}
	raw, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil {
		return List{}, fmt.Errorf("%w: %w", errCorrupt, err)
	}
	id, n := binary.Uvarint(raw)
	if n <= 0 || id > math.MaxUint32 {
		return List{}, errCorrupt
	}
	set, err := decodeRanges(raw[n:], 0)
	if err != nil {
		return List{}, err
	}
	return List{ID: uint32(id), Set: set, Merged: n > 1 && raw[n-1] == 0}, nil
}

var errCorrupt = errors.New("commit metadata is corrupt")

func decodeRanges(raw []byte, edge int64) (set Set, err error) {
	for len(raw) > 0 {
		var edges [2]int64
		for i := range edges {
			step, n := binary.Uvarint(raw)
			if n <= 0 || step > uint64(math.MaxInt64-edge) {
				return nil, errCorrupt
			}
			raw, edge = raw[n:], edge+int64(step)
			edges[i] = edge
		}
		if edges[0] == edges[1] {
			return nil, errCorrupt
		}
		set = set.Extend(Range{edges[0], edges[1]})
	}
	return set, nil
}
