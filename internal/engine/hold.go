package engine

import "time"

// A Hold is a reason why a partition is not moving freely.
type Hold string

// The holds, most telling first.
const (
	Free            Hold = ""
	Stuck           Hold = "handler stuck"
	Paused          Hold = "paused"
	PublishFailing  Hold = "publish failing"
	FetchFailing    Hold = "fetch failing"
	CommitFailing   Hold = "commit failing"
	Unavailable     Hold = "unavailable"
	PrefetchFull    Hold = "prefetch full"
	BackingOff      Hold = "backing off"
	Busy            Hold = "busy"
	TransactionOpen Hold = "transaction open"
	NotDue          Hold = "not due"
)

// Holds lists every hold but Free.
var Holds = []Hold{
	Stuck, Paused, PublishFailing, FetchFailing, CommitFailing, Unavailable, PrefetchFull, BackingOff, Busy, TransactionOpen, NotDue,
}

const (
	// fullAfter is how long the mark must stand still before a full window is a hold.
	// One that is merely full keeps a busy partition's pace.
	fullAfter = 2 * time.Second
	// busyAfter is how long a partition with work may start no handler before that is a hold.
	busyAfter = time.Minute
)

// HoldFetch says why no records arrive: FetchFailing with its cause, TransactionOpen, or Free.
func (p *Partition) HoldFetch(hold Hold, cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fetchHold, p.fetchErr = hold, cause
}

// HoldCommit says why p's marks are not being committed, and starts no handler until it is called with nil.
func (p *Partition) HoldCommit(cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.commitErr = cause
	p.schedule()
}

// hold returns the most telling hold and the error behind it, given whether a queued record is due.
func (p *Partition) hold(due bool) (Hold, string) {
	lane, backoff := p.route.Lane.State(), p.tellingBackoff()
	switch {
	case p.stuck():
		return Stuck, ""
	case lane.Paused:
		return Paused, ""
	case p.failing > 0:
		return PublishFailing, p.publishErr.Error()
	case p.fetchHold == FetchFailing:
		return FetchFailing, p.fetchErr.Error()
	case p.commitErr != nil:
		return CommitFailing, p.commitErr.Error()
	case lane.Unavailable:
		return Unavailable, lane.Cause
	case backoff.unavailable:
		return Unavailable, backoff.cause
	case due && p.window.entries.Len() >= p.route.Prefetch && p.waitedSince(p.markedAt) >= fullAfter:
		return PrefetchFull, backoff.cause
	case len(p.backoffs) > 0:
		return BackingOff, backoff.cause
	case (p.running > 0 || p.submitted) && p.waitedSince(p.startedAt) >= busyAfter:
		return Busy, ""
	default:
		return p.fetchHold, ""
	}
}

func (p *Partition) stuck() bool {
	for w := range p.timed {
		if w.stuck(p.now) {
			return true
		}
	}
	return p.defiant
}

// tellingBackoff returns one that waits for a dependency, or else the one with the oldest message.
func (p *Partition) tellingBackoff() (telling backoff) {
	for b := range p.backoffs {
		if b.unavailable {
			return *b
		}
		if telling.entries == nil || b.entries[0].offset < telling.entries[0].offset {
			telling = *b
		}
	}
	return telling
}

// waitedSince returns how long the window's first record has been due, counting from t at the earliest.
func (p *Partition) waitedSince(t time.Duration) time.Duration {
	if p.window.entries.Len() == 0 {
		return 0
	}
	first := *p.window.entries.At(0)
	return p.now - max(t, first.due, first.fetched)
}
