package park

import (
	"time"

	"github.com/shunt/shunt/internal/fifo"
)

// A message is the index's entry for one parked message. There can be millions, so it is kept to 64 bytes.
type message struct {
	next *message // in its line
	body *body    // nil while that is only in Kafka
	note *State   // the state, if its latest is in a note

	seq      int64 // its number in the journal, which orders a line
	at       int64 // the offset of its latest copy in the parking topic
	offset   int64 // in the main topic
	sum      uint32
	parkedAt uint32
	copies   uint32 // how often the shelf lists it

	storage storage
	turn    turn
	noted   bool // the journal may hold a note on it
}

// storage says what the parking topic holds of a message.
type storage uint8

const (
	unwritten storage = iota
	sending           // its first copy is in the batch under way
	stored
	erased // its tombstone is stored, or it never was
)

// turn says whether a message has yet to settle.
type turn uint8

const (
	waiting turn = iota
	done         // it has settled, but an earlier one of its line has not
	retired      // it has left its line
)

// A body is what it takes to run or write a message.
type body struct {
	payload []byte
	state   *State
	line    *line
	waiter  Waiter // until the first copy is stored
	pins    int32  // one while it is out, and one for each write that awaits its turn
	out     bool   // the engine has the message
	cached  bool   // it counts against the cache, as nobody else answers for its memory
}

// size estimates the memory of b.
func (b *body) size() int64 { return int64(cap(b.payload)) + 192 }

// A line is the messages of one key, in order, or a message that waits alone.
type line struct {
	id         uint64
	head, tail *message // head is never done
	unread     *message // the first that waits and has no body
	due        time.Duration
	out        int32 // messages that the engine has
	stage      stage
	waited     bool // due is that of head
	flowing    bool // its last message has settled, so the next are likely to
	counted    bool // among the keys that have something stored
}

// A stage is what a line waits for.
type stage uint8

const (
	busy   stage = iota // the results of the messages that are out
	asleep              // its time
	hungry              // its bodies
	ready               // a worker
)

// KeyOf returns the hash that stands for a key, or 0 for the null key. It is FNV-1a, and part of the stored format.
// Keys with the same hash wait in one line.
func KeyOf(key []byte) uint64 {
	if key == nil {
		return 0
	}
	hash := uint64(14695981039346656037)
	for _, b := range key {
		hash = (hash ^ uint64(b)) * 1099511628211 // package fnv would allocate
	}
	return hash | 1
}

// lineOf returns the ID of the line that a message waits in. Those of keys are odd, and the others even.
func (r Rules) lineOf(l label, seq int64, s *State) uint64 {
	switch {
	case s.Has(GivenUp):
		return givenUpLine(seq)
	case l.key == 0 || r.Unordered:
		return (uint64(l.offset)*0x9e3779b97f4a7c15 + uint64(l.sum)) << 2 // by which a second delivery finds it
	default:
		return l.key
	}
}

func givenUpLine(seq int64) uint64 { return uint64(seq)<<2 | 2 }

func (k *line) push(m *message) {
	if k.head == nil {
		k.head = m
	} else {
		k.tail.next = m
	}
	if k.tail = m; k.unread == nil && m.body == nil {
		k.unread = m
	}
}

// remove unlinks m, which has its body.
func (k *line) remove(m *message) {
	if m == k.head {
		k.head, k.waited = m.next, false
	} else {
		before := k.head
		for before.next != m {
			before = before.next
		}
		if before.next = m.next; m == k.tail {
			k.tail = before
		}
	}
	m.next = nil
}

// skipRead moves unread past the messages that need no reading.
func (k *line) skipRead() {
	for k.unread != nil && (k.unread.body != nil || k.unread.turn != waiting) {
		k.unread = k.unread.next
	}
}

// hasBatch reports whether the first n messages, or all, have their bodies.
func (k *line) hasBatch(n int) bool {
	for m := k.head; n > 0 && k.unread != nil; m, n = m.next, n-1 {
		if m == k.unread {
			return false
		}
	}
	return true
}

// lastRun returns the first of the messages at the end of k whose offsets ascend.
func (k *line) lastRun() *message {
	first := k.head
	for m := k.head; m.next != nil; m = m.next {
		if m.next.offset <= m.offset {
			first = m.next
		}
	}
	return first
}

// A shelf lists the stored messages in the order of the parking topic, and so knows where the live part of a journal begins.
type shelf struct {
	slots   fifo.Queue[*message] // the first is live; a slot is stale if its message is erased or has a later one
	live    int64
	nextSeq int64    // after the highest that has been listed
	movedAt int64    // the messages past this offset are in the order of their numbers, and newer than the others
	oldest  *message // as last worked out
}

// put lists a copy of m that has been stored at an offset.
func (s *shelf) put(m *message, at int64) {
	if m.copies++; m.storage != stored {
		m.storage, s.live = stored, s.live+1
	}
	if m.seq < s.nextSeq {
		s.movedAt = at
	}
	s.nextSeq = max(s.nextSeq, m.seq+1)
	if s.oldest != nil && m.seq < s.oldest.seq {
		s.oldest = m
	}
	m.at = at
	s.slots.Push(m)
	s.trim()
}

// erase notes that m is not in the journal.
func (s *shelf) erase(m *message) {
	if m.storage == stored {
		s.live--
	}
	m.storage = erased
	s.trim()
}

func (s *shelf) trim() {
	for m := s.first(); m != nil && (m.storage == erased || m.copies > 1); m = s.first() {
		s.slots.Pop().copies--
	}
	s.slots.Shrink()
}

// first returns the message with the lowest offset in the parking topic, or nil.
func (s *shelf) first() *message {
	if s.slots.Len() == 0 {
		return nil
	}
	return *s.slots.At(0)
}

func (s *shelf) stale() int64 { return int64(s.slots.Len()) - s.live }

// eldest returns the message that was parked first, or nil.
func (s *shelf) eldest() *message {
	if s.oldest != nil && s.oldest.storage == stored {
		return s.oldest
	}
	s.oldest = nil
	for i := range s.slots.Len() {
		m := *s.slots.At(i)
		if m.storage != stored {
			continue
		}
		if s.oldest == nil || m.seq < s.oldest.seq {
			s.oldest = m
		}
		if m.at > s.movedAt {
			break
		}
	}
	return s.oldest
}
