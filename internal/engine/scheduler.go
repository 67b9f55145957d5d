package engine

import (
	"cmp"
	"hash/maphash"
	"math"
	"slices"
	"time"

	"github.com/shunt/shunt/internal/fifo"
)

// A scheduler says which entries may run, and groups them into batches. A handler of single
// messages gets batches of one. An entry is out from when it joins a batch until it is released,
// through any backoff between.
type scheduler struct {
	ordering Ordering
	size     int
	limit    int64 // no entry past this offset joins a batch

	next    []*entry             // the batch being formed
	since   time.Duration        // the earliest time at which one of next was due
	round   uint64               // counts batches, and so names next
	retries fifo.Queue[[]*entry] // batches whose backoff is over
	out     int                  // entries taken and not released

	seed  maphash.Seed
	keys  map[uint64]*keyQueue  // by hash: a collision only orders more than it must
	ready fifo.Queue[*keyQueue] // keys with entries waiting and none out
	spare []*keyQueue
}

// A keyQueue exists while some entry holds or awaits its key.
type keyQueue struct {
	hash    uint64
	out     int    // all in one batch
	round   uint64 // of that batch
	waiting fifo.Queue[*entry]
}

func newScheduler(ordering Ordering, size int) scheduler {
	return scheduler{ordering: ordering, size: size, limit: math.MaxInt64, seed: maphash.MakeSeed(), keys: map[uint64]*keyQueue{}}
}

// wants reports whether the next batch has room for a new entry. It first fills it with those that
// waited for their key, as they are older and hold the window back.
func (s *scheduler) wants() bool {
	for len(s.next) < s.size && s.ready.Len() > 0 {
		k := s.ready.Pop()
		for len(s.next) < s.size && k.waiting.Len() > 0 && (*k.waiting.At(0)).offset <= s.limit {
			s.join(k.waiting.Pop())
		}
	}
	return len(s.next) < s.size && (s.ordering != ByPartition || s.out == 0)
}

// add takes a new entry, after wants has reported true.
func (s *scheduler) add(e *entry) {
	if s.ordering == ByKey && e.Record.Key != nil {
		k := s.keyOf(e.Record.Key)
		e.key = k
		if k.waiting.Len() > 0 || k.out > 0 && k.round != s.round {
			k.waiting.Push(e)
			return
		}
	}
	s.join(e)
}

func (s *scheduler) keyOf(key []byte) *keyQueue {
	hash := maphash.Bytes(s.seed, key)
	k := s.keys[hash]
	if k != nil {
		return k
	}
	if n := len(s.spare); n > 0 {
		k, s.spare = s.spare[n-1], s.spare[:n-1]
	} else {
		k = new(keyQueue)
	}
	k.hash, s.keys[hash] = hash, k
	return k
}

func (s *scheduler) join(e *entry) {
	if e.key != nil {
		e.key.out++
		e.key.round = s.round
	}
	if len(s.next) == 0 || e.due < s.since {
		s.since = e.due
	}
	s.next = append(s.next, e)
}

// formed returns how many entries the next batch has so far.
func (s *scheduler) formed() int { return len(s.next) }

func (s *scheduler) full() bool { return len(s.next) == s.size }

// idle reports whether no entry is out.
func (s *scheduler) idle() bool { return s.out == 0 }

// retry queues entries that are out to run again, as one batch.
func (s *scheduler) retry(batch []*entry) { s.retries.Push(batch) }

func (s *scheduler) hasRetry() bool { return s.retries.Len() > 0 }

func (s *scheduler) retrySize() int { return len(*s.retries.At(0)) }

// takeRetry returns the oldest retry, in the memory of spent.
func (s *scheduler) takeRetry(spent []*entry) []*entry { return append(spent[:0], s.retries.Pop()...) }

// take returns the next batch, in offset order, and reuses the memory of spent for the one after.
func (s *scheduler) take(spent []*entry) []*entry {
	batch := s.next
	s.next = spent[:0]
	s.round++
	s.out += len(batch)
	if s.ordering == ByKey && len(batch) > 1 {
		slices.SortFunc(batch, func(a, b *entry) int { return cmp.Compare(a.offset, b.offset) })
	}
	return batch
}

// release lets the entries behind e run.
func (s *scheduler) release(e *entry) {
	s.out--
	k := e.key
	if k == nil {
		return
	}
	e.key = nil
	switch k.out--; {
	case k.out > 0:
	case k.waiting.Len() > 0:
		s.ready.Push(k)
	default:
		delete(s.keys, k.hash)
		k.waiting.Shrink()
		s.spare = append(s.spare, k)
	}
}

// stopAfter keeps entries past offset from running.
func (s *scheduler) stopAfter(offset int64) {
	s.limit = offset
	s.next = slices.DeleteFunc(s.next, func(e *entry) bool {
		if e.offset > offset && e.key != nil {
			e.key.out--
		}
		return e.offset > offset
	})
}
