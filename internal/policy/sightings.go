package policy

import (
	"sync"
	"time"

	"github.com/shunt/shunt/internal/engine"
	"github.com/shunt/shunt/internal/fifo"
)

// sightings remember when a retry topic's log was first seen to reach each of some offsets.
type sightings struct {
	delay time.Duration

	mu   sync.Mutex
	ends fifo.Queue[sighting] // ascending
}

type sighting struct {
	end int64
	at  time.Time
}

// add notes that the log reaches end. It keeps at most 64 sightings for a delay, and only one that is older.
func (s *sightings) add(end int64, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.ends.Len() > 1 && now.Sub(s.ends.At(1).at) >= s.delay {
		s.ends.Pop()
	}
	if last := s.ends.Len() - 1; last < 0 || end > s.ends.At(last).end && now.Sub(s.ends.At(last).at) >= s.delay/64 {
		s.ends.Push(sighting{end, now})
	}
}

// limit makes each hop due at most one delay after it was first known to be in the log.
// Counting from the fetch would cost a delay for each full buffer.
func (s *sightings) limit(hops []engine.Arrival, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range hops {
		for s.ends.Len() > 0 && s.ends.At(0).end <= hops[i].Record.Offset {
			s.ends.Pop()
		}
		longest := s.delay
		if s.ends.Len() > 0 {
			longest -= now.Sub(s.ends.At(0).at)
		}
		hops[i].Wait = min(hops[i].Wait, longest)
	}
}
