package crash

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// A Stage is where handlers run. They share it, except that a suspect has it to itself.
type Stage struct {
	seats   *semaphore.Weighted
	wanted  atomic.Int32              // by so many suspects, to themselves
	foundAt atomic.Pointer[time.Time] // when a record was last blamed
}

const allSeats = math.MaxInt32

// Process is the stage of every router and replay in this process, as a death ends them all.
var Process = NewStage()

// NewStage returns an empty stage.
func NewStage() *Stage { return &Stage{seats: semaphore.NewWeighted(allSeats)} }

// Wanted reports whether a suspect has the stage to itself, or waits for that. Others should leave their seats.
func (s *Stage) Wanted() bool { return s.wanted.Load() > 0 }

// A Seat is one goroutine's place on a stage.
type Seat struct {
	stage *Stage
	held  int64
}

// Sit waits for a seat. If ctx ends first, the caller must call no handler. It must Leave in any case.
func (s *Stage) Sit(ctx context.Context) Seat {
	seat := Seat{stage: s}
	seat.take(ctx, 1)
	return seat
}

// Leave gives the seat up.
func (s *Seat) Leave() {
	s.stage.seats.Release(s.held)
	s.held = 0
}

func (s *Seat) take(ctx context.Context, n int64) bool {
	if s.stage.seats.Acquire(ctx, n) == nil {
		s.held = n
	}
	return s.held == n
}

// clear waits until the seat is the only one on the stage, and keeps it so until share.
// It reports false, and is an ordinary seat again, if that takes longer than patience.
func (s *Seat) clear(ctx context.Context, patience time.Duration) bool {
	s.stage.wanted.Add(1)
	s.Leave() // two suspects that kept their seats would wait for each other
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if s.take(limited, allSeats) {
		return true
	}
	s.stage.wanted.Add(-1)
	s.take(ctx, 1)
	return false
}

// share undoes clear.
func (s *Seat) share() {
	s.stage.wanted.Add(-1)
	s.stage.seats.Release(s.held - 1)
	s.held = 1
}
