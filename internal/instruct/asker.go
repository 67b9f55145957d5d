package instruct

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/shunt/shunt/internal/cluster"
	"github.com/shunt/shunt/internal/header"
)

const (
	// roundTime is how long a partition in which something has just begun to wait may need to say so.
	roundTime = 1200 * time.Millisecond
	// skipRounds is how often the owners must all deny having a message. It may have been on its way
	// between two, or in a first attempt that has not yet lasted long enough for its partition to listen.
	skipRounds = 3
	// silentFor is how long an owner may take to answer.
	silentFor = 10 * time.Second
	// outcomeWait is how long an owner may take to act on a confirmation, and to say so.
	outcomeWait = 30 * time.Second
	// maxLapses is how often a skip begins anew.
	maxLapses = 5
)

var (
	errLapsed = errors.New("the message's partition keeps changing hands, or its owner is too slow")
	// ErrAbsent is the error of a Skip whose message no owner has waiting.
	ErrAbsent = errors.New("no message with that origin waits for a retry")
	// ErrUnknown is the one error after which a Skip may have taken effect.
	ErrUnknown = errors.New("cannot tell whether the message is skipped")
)

// An Asker gives instructions to the members of a group. Each call has connections of its own.
type Asker struct {
	Group  string
	Topics []string // a registered topic, and then its retry topics
	Dial   Dialer
}

// A Dialer returns a cluster whose connections are cut when ctx ends.
type Dialer func(ctx context.Context) (Cluster, error)

// Skip has the owner of a waiting message give up on it. Once it has confirmed an offer it waits for the outcome, whatever ctx does.
func (a Asker) Skip(ctx context.Context, at header.Origin) error {
	x, err := a.begin(ctx)
	if err != nil {
		return err
	}
	defer x.end()
	for rounds, lapses := 0, 0; ; {
		x.ask(request{Skip: at.String()})
		waitedOut, err := x.skip(ctx)
		switch {
		case errors.Is(err, errLapsed) && lapses < maxLapses:
			rounds, lapses = 0, lapses+1
		case errors.Is(err, ErrAbsent) && waitedOut: // it may have gone on to a retry topic
		case errors.Is(err, ErrAbsent) && rounds+1 < skipRounds:
			rounds++
		default:
			return err
		}
	}
}

// skip is one round of Skip. It reports whether an attempt at the message was running.
func (x *exchange) skip(ctx context.Context) (waitedOut bool, err error) {
	var owner cluster.Partition
	var said answer
	var why string
	err = x.gather(ctx, func(p cluster.Partition, a answer) (enough bool) {
		switch a.State {
		case running:
			waitedOut = true
		case absent:
			why = cmp.Or(why, a.Why)
		case searching:
		default:
			owner, said = p, a
		}
		return said.State != ""
	})
	if err == nil && said.State == offered {
		said, err = x.confirmSkip(ctx, owner, said.Offer)
	}
	switch {
	case err != nil, said.State == done:
		return waitedOut, err
	case said.State == unsure:
		return waitedOut, fmt.Errorf("%w, as it runs again if its partition moves now: %s", ErrUnknown, said.Why)
	case said.State == lapsed:
		return waitedOut, errLapsed
	case said.State != "":
		return waitedOut, errors.New(cmp.Or(said.Why, "its owner could not give up on it"))
	case why != "":
		return waitedOut, absentError(why)
	default:
		return waitedOut, fmt.Errorf("%w in group %q", ErrAbsent, x.Group)
	}
}

// An absentError is an owner's reason why a message that it has does not wait.
type absentError string

func (e absentError) Error() string { return string(e) }
func (absentError) Unwrap() error   { return ErrAbsent }

// confirmSkip takes up an offer, and returns the owner's last word on it.
func (x *exchange) confirmSkip(ctx context.Context, owner cluster.Partition, offer uint32) (answer, error) {
	if ctx.Err() != nil {
		return answer{}, context.Cause(ctx)
	}
	defer x.persist(outcomeWait)()
	x.request.Confirm = offer
	var lastErr error
	for x.conn.Err() == nil {
		var answers map[cluster.Partition]answer
		answers, lastErr = x.poll()
		if a := answers[owner]; a.Offer == offer && a.State != offered {
			return a, nil
		}
		pause(x.conn)
	}
	if errors.Is(lastErr, context.Canceled) {
		lastErr = nil
	}
	return answer{}, errors.Join(fmt.Errorf("%w: lost touch with its owner just as that was to act", ErrUnknown), lastErr)
}

// RetryNow has the owners make all that waits for the topic due. If some do not answer, the others still act.
func (a Asker) RetryNow(ctx context.Context) error {
	x, err := a.begin(ctx)
	if err != nil {
		return err
	}
	defer x.end()
	x.ask(request{Retry: a.Topics[0]})
	acting := map[cluster.Partition]bool{}
	silence := x.gather(ctx, func(p cluster.Partition, _ answer) bool {
		acting[p] = true
		return false
	})
	if silence != nil && !errors.As(silence, new(silentError)) {
		return silence
	}
	x.request.Confirm = 1
	var missed []cluster.Partition
	for began := time.Now(); len(acting) > 0 && time.Since(began) < silentFor; pause(ctx) {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		answers, _ := x.poll()
		for p, a := range answers {
			if acting[p] && a.State == lapsed {
				missed = append(missed, p)
			}
			if a.State != offered {
				delete(acting, p)
			}
		}
	}
	if missed = slices.AppendSeq(missed, maps.Keys(acting)); len(missed) > 0 {
		return errors.Join(silence, fmt.Errorf("%s changed hands, or the owner fell silent; the other partitions have acted", names(missed)))
	}
	return silence
}
