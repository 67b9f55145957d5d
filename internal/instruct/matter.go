package instruct

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/cluster"
	"github.com/shunt/shunt/internal/engine"
	"github.com/shunt/shunt/internal/header"
	"github.com/shunt/shunt/internal/pool"
)

const (
	// An offer stands for this long. One to skip holds its partition meanwhile, and one to retry awaits the other owners'.
	skipOffer  = 3 * time.Second
	retryOffer = silentFor + 5*time.Second
	// storeWait bounds each wait for what a skip has to read or store, but for its dead letter.
	storeWait = 5 * time.Second
)

type matterKey struct {
	cluster.Partition
	id uint32
}

// A matter is one claim's part in one request.
type matter struct {
	claim     Claim
	seenAt    time.Time // when the request last was
	withdraw  context.CancelFunc
	confirmed chan uint32 // of a skip, takes the offer that the asker has named
	end       int64       // of a retry topic's log, when the offer was made

	mu        sync.Mutex
	answer    answer
	offeredAt time.Time
}

func (l *Listener) open(r request, c Claim) (*matter, context.Context) {
	ctx, withdraw := context.WithCancel(c.Context)
	m := &matter{claim: c, seenAt: time.Now(), withdraw: withdraw, confirmed: make(chan uint32, 1), answer: answer{ID: r.ID}}
	l.matters[matterKey{c.Partition, r.ID}] = m
	return m, ctx
}

func (m *matter) say(state state, why string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.answer.State, m.answer.Why = state, why; state == offered {
		m.answer.Offer, m.offeredAt = 1+rand.Uint32N(math.MaxUint32), time.Now()
	}
}

// look returns the answer as it is now, and whether that is an offer which has yet to end.
func (m *matter) look() (a answer, open bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.answer, m.answer.State == offered
}

// stands reports whether the offer is less than term old. It is asked last, as the process may have been frozen.
func (m *matter) stands(term time.Duration) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return time.Since(m.offeredAt) < term && m.claim.Context.Err() == nil
}

// confirm acts on a request in the claims that have made it an offer.
func (l *Listener) confirm(r request) {
	lanes := map[*pool.Lane]bool{}
	for key, m := range l.matters {
		switch _, open := m.look(); {
		case key.id != r.ID:
		case r.Skip != "":
			select {
			case m.confirmed <- r.Confirm:
			default:
			}
		case open && m.stands(retryOffer) && m.claim.Engine.Hasten(m.end):
			lanes[m.claim.Route.Lane] = true
			m.say(done, "")
		case open:
			m.say(lapsed, "")
		}
	}
	for lane := range lanes {
		lane.ProbeNow()
		l.log.Info("an operator has made all that waits due", "group", l.group, "topic", r.Retry)
	}
}

// offerRetry notes where the logs end. A hop that comes after that is of a message that has failed since.
func (l *Listener) offerRetry(r request, claims []Claim) {
	claims = slices.DeleteFunc(claims, func(c Claim) bool { return c.Route.Topic != r.Retry })
	var retries []cluster.Partition
	for _, c := range claims {
		if c.Topic != r.Retry {
			retries = append(retries, c.Partition)
		}
	}
	ends, _ := l.board.Ends(retries) // the next round asks again for those that are missing
	for _, c := range claims {
		if end, known := ends[c.Partition]; known || c.Topic == r.Retry {
			m, _ := l.open(r, c)
			m.end = end
			m.say(offered, "")
		}
	}
}

func (l *Listener) offerSkip(r request, claims []Claim) {
	at, ok := header.ParseOrigin(r.Skip)
	if !ok {
		return
	}
	for _, c := range claims {
		m, ctx := l.open(r, c)
		l.skippers.Go(func() {
			switch err := l.skip(ctx, m, at); {
			case err == nil, errors.Is(err, engine.ErrGivenUp):
				l.tell(m, done, "")
			case errors.Is(err, engine.ErrStopped), c.Context.Err() != nil:
				l.tell(m, lapsed, "")
			case err == engine.ErrAbsent: //nolint:errorlint // it is wrapped only to give a reason
				l.tell(m, absent, "")
			case errors.Is(err, engine.ErrAbsent):
				l.tell(m, absent, err.Error())
			default:
				l.tell(m, failed, err.Error())
			}
		})
	}
}

// tell has an answer stored soon.
func (l *Listener) tell(m *matter, state state, why string) {
	m.say(state, why)
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// skip seizes a message, and gives up on it if the asker confirms that in time.
func (l *Listener) skip(ctx context.Context, m *matter, at header.Origin) error {
	c := m.claim
	search := func(ctx context.Context, from int64, wanted func(*sarama.ConsumerMessage) bool) (*sarama.ConsumerMessage, error) {
		l.tell(m, searching, "")
		return c.Search(ctx, from, wanted)
	}
	seizure, err := c.Engine.Seize(ctx, at, search, func() { l.tell(m, running, "") })
	if err != nil {
		return err
	}
	defer seizure.Release()
	l.unsent.Store(true)
	l.tell(m, offered, "")
	var named uint32
	select {
	case named = <-m.confirmed:
	case <-time.After(skipOffer):
	case <-ctx.Done():
	}
	if own, _ := m.look(); named != own.Offer || !m.stands(skipOffer) {
		return engine.ErrStopped
	}

	ctx, cancel := context.WithTimeout(c.Context, storeWait)
	defer cancel()
	if err := seizure.GiveUp(ctx); err != nil {
		return err
	}
	l.log.Warn("an operator has skipped a message", "group", l.group, "topic", c.Topic, "partition", c.ID, "origin", at.String())
	committing, stop := context.WithTimeout(c.Context, storeWait)
	defer stop()
	_ = c.Commit(committing) // it is given up on all the same, and a commit that fails has a hold and a line of its own
	return nil
}
