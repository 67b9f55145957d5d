package group

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/shunt/shunt/internal/engine"
	"github.com/shunt/shunt/internal/pace"
	"github.com/shunt/shunt/internal/park"
)

const (
	// A partition whose fetch is not in order is held after so many rounds, and after twice as many
	// if no cause is known.
	quietRounds = 3
	// repeatHold is the least time between two lines about one hold of one partition.
	repeatHold = time.Minute
)

var errNoAnswer = errors.New("the brokers do not answer")

// A surveyor finds the partitions that stand still, and says why. sarama does not: it retries most
// failed fetches in silence, and tells where a log ends only along with records.
type surveyor struct {
	m       *Member
	entries map[*claim]*surveyEntry
	probers map[int32]*prober // by broker, so that a silent one holds up only its own
	probes  sync.WaitGroup
}

// A surveyEntry is what the surveyor remembers of a claim.
type surveyEntry struct {
	position  int64 // -1 until the first round
	quiet     int   // rounds in a row in which the fetch was not in order
	announced engine.Hold
	logged    map[engine.Hold]time.Time
}

// survey looks at the member's claims at every interval, until ctx ends.
func (m *Member) survey(ctx context.Context) {
	s := &surveyor{m: m, probers: map[int32]*prober{}}
	pace.Every(ctx, watchInterval, func() { s.round(ctx) })
	s.probes.Wait()
	for _, p := range s.probers {
		p.scanner.Close()
	}
}

func (s *surveyor) round(ctx context.Context) {
	_, claims := s.m.current()
	entries := make(map[*claim]*surveyEntry, len(claims))
	still := map[int32][]*claim{}
	for _, c := range claims {
		if c.ctx.Err() != nil {
			continue
		}
		e := s.entries[c]
		if e == nil {
			e = &surveyEntry{position: -1}
		}
		entries[c] = e
		if moved := s.look(c, e); moved || !c.marks.valid() {
			continue
		}
		if leader, err := s.m.topics.get(c.id.Topic).leader(c.id.ID); err != nil {
			c.stream.failed(err)
		} else {
			still[leader] = append(still[leader], c)
		}
	}
	s.entries = entries

	for leader, claims := range still {
		p := s.probers[leader]
		if p == nil {
			p = newProber(s.m.admin, s.m.topics)
			s.probers[leader] = p
		}
		if !p.busy.Swap(true) {
			s.probes.Go(func() {
				defer p.busy.Store(false)
				p.probe(ctx, claims)
			})
		}
	}
}

// look brings the hold on a claim's fetch up to date, and reports whether records have arrived since the last round.
func (s *surveyor) look(c *claim, e *surveyEntry) (moved bool) {
	position, _ := c.engine.Position()
	moved = position != e.position && (e.position >= 0 || c.engine.Received())
	e.position = position
	ok, cause := c.stream.health(moved)
	if e.quiet++; ok {
		e.quiet = 0
	}
	hold := holdFor(cause)
	switch {
	case hold == engine.Stranded:
	case e.quiet < quietRounds, cause == nil && e.quiet < 2*quietRounds:
		hold = engine.Free
	case cause == nil:
		cause = errNoAnswer
	}
	c.engine.HoldFetch(hold, cause)

	status := c.engine.Status()
	if hold == engine.FetchFailing {
		status.Held, status.Error = hold, cause.Error() // whatever else holds the partition
	}
	s.announce(c, e, status)
	return moved
}

// holdFor returns the hold of a partition that gets no records for the given cause, which may be nil.
func holdFor(cause error) engine.Hold {
	switch {
	case errors.Is(cause, errOpenTransaction):
		return engine.TransactionOpen
	case errors.As(cause, new(strandedError)):
		return engine.Stranded
	case errors.As(cause, new(park.WriteError)):
		return engine.PublishFailing
	default:
		return engine.FetchFailing
	}
}

// announce logs the beginning and end of the holds that have no line of their own.
func (s *surveyor) announce(c *claim, e *surveyEntry, status engine.Status) {
	if status.Held == e.announced {
		return
	}
	at := []any{"topic", c.id.Topic, "partition", c.id.ID, "lag", status.Lag}
	if e.announced != engine.Free {
		s.m.Log.Info("partition's hold has ended", append(at, "held", string(e.announced))...)
		e.announced = engine.Free
	}
	if time.Since(e.logged[status.Held]) < repeatHold {
		return
	}
	switch log := s.m.Log; status.Held {
	case engine.FetchFailing:
		log.Warn("fetch is failing; partition waits", append(at, "error", status.Error)...)
	case engine.Stranded:
		log.Error("parked messages are stranded; partition waits", append(at, "error", status.Error)...)
	case engine.PrefetchFull:
		log.Warn("prefetch is used up; partition waits for its oldest message", append(at, "error", status.Error)...)
	case engine.Busy:
		log.Warn("partition has started no handler for a minute; its own are slow, or no worker is free", append(at, "running", status.Running)...)
	case engine.NotDue:
		if status.Lag == 0 {
			return
		}
		log.Warn("retries that are due wait behind others that are not", at...)
	case engine.RateLimited:
		log.Info("partition waits for its topic's rate limit", at...)
	case engine.TransactionOpen:
		log.Info("partition waits for a producer's open transaction", at...)
	default:
		return
	}
	if e.logged == nil {
		e.logged = map[engine.Hold]time.Time{}
	}
	e.announced, e.logged[status.Held] = status.Held, time.Now()
}
