package crash

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// firstPatience is how long a suspect keeps new handlers from starting while it waits for the running ones.
// It doubles whenever that was not enough.
const firstPatience = time.Minute

// ErrCrowded puts a record off until the handlers that outlasted a suspect's patience have returned.
var ErrCrowded = errors.New("a message that may have crashed the process has to run alone, and other handlers have not returned")

// A Stage is where handlers run. They share it, except that a suspect has it to itself.
type Stage struct {
	closings atomic.Uint64             // how often a suspect has asked for the stage
	foundAt  atomic.Pointer[time.Time] // when a record was last blamed

	mu        sync.Mutex // is never held while another is taken
	seated    int
	lingering int           // the seats that were taken before the last closing
	emptied   chan struct{} // closes when they have been left
	reopened  chan struct{} // nil unless the stage is closed to others
	suspect   string        // for whom it is
	patience  time.Duration
}

// Process is the stage of every router and replay in this process, as a death ends them all.
var Process = NewStage()

// NewStage returns an empty stage.
func NewStage() *Stage { return &Stage{patience: firstPatience} }

// Suspect names the record that has the stage to itself, or waits for that. It is empty if there is none.
func (s *Stage) Suspect() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.suspect
}

// whenOpen calls fn under the lock, once the stage is not closed for a suspect, unless ctx ends first.
func (s *Stage) whenOpen(ctx context.Context, fn func()) error {
	try := func() (reopened chan struct{}) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.reopened == nil {
			fn()
		} else {
			reopened = s.reopened
		}
		return reopened
	}
	for reopened := try(); reopened != nil; reopened = try() {
		select {
		case <-reopened:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// reopen lets others on the stage again, after a Seat's clear.
func (s *Stage) reopen() {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.reopened)
	s.reopened, s.suspect = nil, ""
}

// A Seat is one goroutine's place on a stage.
type Seat struct {
	stage   *Stage
	taken   bool
	closing uint64 // the last one before it was taken
}

// Sit waits for a seat. If ctx ends first, the caller must call no handler. It must Leave in any case.
func (s *Stage) Sit(ctx context.Context) Seat {
	seat := Seat{stage: s}
	_ = s.whenOpen(ctx, seat.takeLocked)
	return seat
}

func (s *Seat) takeLocked() {
	s.taken, s.closing = true, s.stage.closings.Load()
	s.stage.seated++
}

// Expired reports whether the caller has to Leave before it calls another handler.
func (s *Seat) Expired() bool { return !s.taken || s.closing != s.stage.closings.Load() }

// Leave gives the seat up.
func (s *Seat) Leave() {
	if !s.taken {
		return
	}
	stage := s.stage
	stage.mu.Lock()
	defer stage.mu.Unlock()
	if stage.seated--; s.Expired() {
		if stage.lingering--; stage.lingering == 0 {
			close(stage.emptied)
		}
	}
	s.taken = false
}

// clear waits until the seat is the only one on the stage, and keeps it so until reopen.
// After an error the seat has been left.
func (s *Seat) clear(ctx context.Context, suspect string) error {
	s.Leave() // two suspects that kept their seats would wait for each other
	stage := s.stage
	var emptied chan struct{}
	var patience time.Duration
	err := stage.whenOpen(ctx, func() {
		if stage.lingering > 0 {
			return // holding everyone up again would be in vain
		}
		stage.closings.Add(1)
		stage.lingering, stage.suspect = stage.seated, suspect
		stage.reopened, stage.emptied = make(chan struct{}), make(chan struct{})
		if stage.lingering == 0 {
			close(stage.emptied)
		}
		emptied, patience = stage.emptied, stage.patience
		s.takeLocked()
	})
	if emptied == nil {
		return cmp.Or(err, ErrCrowded)
	}
	select {
	case <-emptied:
		return nil
	case <-ctx.Done():
		err = ctx.Err()
	case <-time.After(patience):
		err = ErrCrowded
		stage.wantLonger()
	}
	s.Leave()
	stage.reopen()
	return err
}

func (s *Stage) wantLonger() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.patience *= 2
}
