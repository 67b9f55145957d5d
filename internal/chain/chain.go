// Package chain decides what happens to a message after a failed attempt. It does no I/O.
package chain

import (
	"math"
	"slices"
	"time"

	"github.com/shunt/shunt/internal/pace"
)

// A Chain is a topic's retry steps and the place where they end.
type Chain struct {
	Steps []Step
	DLQ   string // empty: drop
}

// A Step allows a number of further attempts: inline, through a retry topic, or from a parking topic.
type Step struct {
	Attempts int
	Backoff  pace.Backoff  // of an inline or parking step
	Topic    string        // the retry topic, if it is that kind
	Parking  string        // the parking topic, if it is that kind, which only the last step can be
	Delay    time.Duration // of a retry topic
}

// A Position names one attempt in a chain.
type Position struct {
	Step    int // index in Steps, or -1
	Attempt int // within the step, from 1
}

// First is the position of the first attempt on the main topic.
var First = Position{Step: -1}

// A Kind is a way to go on after a failure.
type Kind int

// The ways to go on.
const (
	Inline Kind = iota
	Hop
	DeadLetter
	Drop
	Outage // the attempt does not count, and is made again once the dependency is back
	Keep   // the record stays where it is, for another replay
	Hold   // the record keeps its place in the order, and is not run
	Park   // the record waits in the parking topic, and its key with it
	Stay   // a parked record that is given up on has no DLQ to go to
)

// Next is what follows a failed attempt.
type Next struct {
	Kind     Kind
	Position Position      // of the next attempt, for Inline, Hop and Park
	Wait     time.Duration // before the next attempt
	Topic    string        // for Hop, DeadLetter and Park
	Asked    bool          // the handler asked for the wait, and the attempt does not count
}

// Counts reports whether the attempt that n follows is used up.
func (n Next) Counts() bool { return n.Kind != Outage && !n.Asked }

// After returns what follows a failure of the attempt at pos.
func (c Chain) After(pos Position) Next {
	switch {
	case pos.Step >= 0 && pos.Attempt < c.Steps[pos.Step].Attempts:
		return c.at(Position{pos.Step, pos.Attempt + 1})
	case pos.Step+1 < len(c.Steps):
		return c.at(Position{pos.Step + 1, 1})
	default:
		return c.End()
	}
}

// Later returns what follows an attempt at pos that is to be made again after wait.
func (c Chain) Later(pos Position, wait time.Duration) Next {
	if topic := c.Parking().Parking; topic != "" && wait > longestInPlace {
		return Next{Kind: Park, Position: pos, Wait: wait, Topic: topic, Asked: true}
	}
	return Next{Kind: Inline, Position: pos, Wait: wait, Asked: true}
}

// longestInPlace is the longest wait that a handler can ask for without its message being parked.
const longestInPlace = time.Second

// Parking returns the step that parks, or the zero Step.
func (c Chain) Parking() Step {
	if last := len(c.Steps) - 1; last >= 0 && c.Steps[last].Parking != "" {
		return c.Steps[last]
	}
	return Step{}
}

// Endless reports whether the chain never gives up.
func (c Chain) Endless() bool {
	return slices.ContainsFunc(c.Steps, func(s Step) bool { return s.Attempts == math.MaxInt })
}

// Nearest returns the position that is most like one in an earlier form of the chain, which must have a step.
func (c Chain) Nearest(step, attempt int) Position {
	if step < 0 {
		return First
	}
	step = min(step, len(c.Steps)-1)
	return Position{step, min(max(attempt, 1), c.Steps[step].Attempts)}
}

// Dooms reports whether all that is left after n is inline attempts that can run out.
func (c Chain) Dooms(n Next) bool {
	return n.Kind == Inline && n.Counts() &&
		!slices.ContainsFunc(c.Steps[n.Position.Step:], func(s Step) bool { return s.Topic != "" || s.Parking != "" || s.Attempts == math.MaxInt })
}

// AfterCrash returns what becomes of a record that kills the process. A chain that never gives up holds it.
func (c Chain) AfterCrash() Next {
	if c.Endless() {
		return Next{Kind: Hold}
	}
	return c.End()
}

// Instead returns where a record goes when the topic of refused cannot take it.
func (c Chain) Instead(refused Next) Next {
	if refused.Kind != Hop {
		return Next{Kind: Drop}
	}
	for i := refused.Position.Step + 1; i < len(c.Steps); i++ {
		if c.Steps[i].Topic != "" {
			return c.at(Position{i, 1})
		}
	}
	return c.End()
}

// End returns what follows the last step.
func (c Chain) End() Next {
	if c.DLQ == "" {
		return Next{Kind: Drop}
	}
	return Next{Kind: DeadLetter, Topic: c.DLQ}
}

func (c Chain) at(pos Position) Next {
	step := c.Steps[pos.Step]
	if step.Parking != "" {
		return Next{Kind: Park, Position: pos, Wait: step.Backoff.Wait(pos.Attempt), Topic: step.Parking}
	}
	if step.Topic == "" {
		return Next{Kind: Inline, Position: pos, Wait: step.Backoff.Wait(pos.Attempt)}
	}
	return Next{Kind: Hop, Position: pos, Wait: step.Delay, Topic: step.Topic}
}
