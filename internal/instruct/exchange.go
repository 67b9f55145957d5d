package instruct

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/cluster"
	"github.com/shunt/shunt/internal/offsets"
)

const (
	// An asker dates its request anew after redateAfter, and removes another's after tidyAfter.
	redateAfter = 20 * time.Second
	tidyAfter   = time.Minute
	// withdrawWait is how long the connections outlast the caller's context, to take the request away.
	withdrawWait = 500 * time.Millisecond
)

var errCrowded = errors.New("too many other instructions are under way")

// A Cluster is what an asker needs of a cluster.Client.
type Cluster interface {
	Board
	Describe(topics ...string) ([]cluster.Partition, error)
	DescribeGroup(group string) (*sarama.GroupDescription, error)
	Offsets(partitions []cluster.Partition, at int64) (map[cluster.Partition]int64, error)
	Retry(ctx context.Context, request func() error) error
	Close() error
}

// An exchange is one call of an asker.
type exchange struct {
	Asker
	client     Cluster
	partitions []cluster.Partition // of the topics

	conn       context.Context // of the client
	cut        context.CancelFunc
	unwatch    func() bool
	persisting atomic.Bool // the end of the caller's context does not cut conn

	request    request
	former     []uint32                        // the IDs of its earlier requests
	expectedAt map[cluster.Partition]time.Time // when each was last found to owe an answer
}

func (a Asker) begin(ctx context.Context) (_ *exchange, err error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	x := &exchange{Asker: a, expectedAt: map[cluster.Partition]time.Time{}}
	x.conn, x.cut = context.WithCancel(context.WithoutCancel(ctx))
	if x.client, err = a.Dial(x.conn); err != nil {
		x.cut()
		return nil, err
	}
	x.unwatch = context.AfterFunc(ctx, func() {
		time.AfterFunc(withdrawWait, func() {
			if !x.persisting.Load() {
				x.cut()
			}
		})
	})
	if err := x.checkGroup(ctx); err != nil {
		x.end()
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return x, nil
}

func (x *exchange) checkGroup(ctx context.Context) (err error) {
	if x.partitions, err = x.client.Describe(x.Topics...); err != nil {
		return err
	}
	var group *sarama.GroupDescription
	err = x.client.Retry(ctx, func() (err error) {
		if group, err = x.client.DescribeGroup(x.Group); errors.Is(err, sarama.ErrGroupIDNotFound) {
			group, err = new(sarama.GroupDescription), nil
		}
		return err
	})
	if err == nil && len(group.Members) == 0 {
		err = fmt.Errorf("group %q has no running member, and only a partition's owner can act", x.Group)
	}
	return err
}

// persist keeps the connections for a term and no longer, whatever the caller's context does, until undo is called.
func (x *exchange) persist(term time.Duration) (undo func()) {
	x.persisting.Store(true)
	timer := time.AfterFunc(term, x.cut)
	return func() {
		timer.Stop()
		x.persisting.Store(false)
	}
}

// end takes the request away if it can. One that is left does nothing.
func (x *exchange) end() {
	x.unwatch()
	if x.request.ID != 0 {
		undo := x.persist(withdrawWait)
		x.former, x.request = append(x.former, x.request.ID), request{}
		_ = x.post()
		undo()
	}
	x.cut()
	_ = x.client.Close()
}

// ask makes r the request, in place of any other.
func (x *exchange) ask(r request) {
	r.ID = 1 + rand.Uint32N(math.MaxUint32)
	x.former, x.request = append(x.former, x.request.ID), r
}

// post brings the stored list of requests up to date, unless it is.
func (x *exchange) post() error {
	slot, own := cluster.Partition{Topic: x.Topics[0]}, &x.request
	stored, err := x.client.Load(requestsGroup(x.Group), []cluster.Partition{slot})
	if err != nil {
		return err
	}
	if time.Since(time.Unix(own.At, 0)) > redateAfter {
		own.At = time.Now().Unix()
	}
	list := decode[request](stored[slot])
	if slices.Contains(list, *own) {
		return nil
	}
	list = slices.DeleteFunc(list, func(r request) bool {
		return r.ID == own.ID || slices.Contains(x.former, r.ID) || time.Since(time.Unix(r.At, 0)).Abs() > tidyAfter
	})
	if own.ID != 0 {
		list = append(list, *own)
	}
	next := withRoomToConfirm(list)
	if own.ID != 0 && len(list) > 1 && len(next.Metadata) > x.client.MetadataLimit() {
		if own.Confirm == 0 {
			return errCrowded
		}
		// An owner is holding its partition for this one. The others write theirs again.
		next = encode(slices.DeleteFunc(list, func(r request) bool { return r.Confirm == 0 }))
	}
	return x.client.Store(requestsGroup(x.Group), map[cluster.Partition]cluster.Stored{slot: next})
}

// poll posts the request, and returns each partition's answer to it. An error may come with answers.
func (x *exchange) poll() (map[cluster.Partition]answer, error) {
	postErr := x.post()
	stored, err := x.client.Load(answersGroup(x.Group), nil)
	answers := map[cluster.Partition]answer{}
	for p, s := range stored {
		for _, a := range decode[answer](s) {
			if a.ID == x.request.ID {
				answers[p] = a
			}
		}
	}
	return answers, cmp.Or(postErr, err)
}

// gather passes answers to hear, many times over, until it reports true or every owner that is to answer has.
func (x *exchange) gather(ctx context.Context, hear func(cluster.Partition, answer) (enough bool)) error {
	var postedAt time.Time
	for aliveAt := time.Now(); ctx.Err() == nil; pause(ctx) {
		answers, err := x.poll()
		for p, a := range answers {
			if hear(p, a) {
				return nil
			}
		}
		if err == nil && postedAt.IsZero() {
			postedAt = time.Now()
		}
		if err == nil && time.Since(postedAt) >= roundTime {
			var busy bool
			if busy, err = x.awaited(answers); busy {
				aliveAt = time.Now()
			} else if err == nil {
				return nil
			}
		}
		switch {
		case ctx.Err() != nil:
		case errors.Is(err, errCrowded): // the others end, or are tidied away
			aliveAt, postedAt = time.Now(), time.Time{}
		case cluster.Denied(err):
			return fmt.Errorf("%w; this needs Read on the groups that begin with %q, and on topic %q", err, offsets.GroupPrefix(x.Group), x.Topics[0])
		case err != nil && time.Since(aliveAt) > silentFor:
			return err
		}
	}
	return context.Cause(ctx)
}

// awaited reports whether an owner is at work on its answer. Its error is a silentError if some have given none.
func (x *exchange) awaited(answers map[cluster.Partition]answer) (busy bool, _ error) {
	stored, err := x.client.Load(x.Group, nil)
	if err != nil {
		return false, err
	}
	commits := cluster.Decode(x.Group, stored, nil)
	err = x.expectUnstarted(commits)
	for p, commit := range commits {
		if commit.Owner&offsets.Listens != 0 && (x.request.Skip != "" || slices.Contains(x.Topics, p.Topic)) {
			busy = busy || answers[p].State == running || answers[p].State == searching
			x.expectedAt[p] = time.Now()
		}
	}
	var silent []cluster.Partition
	for p, at := range x.expectedAt {
		if answers[p].State == "" && time.Since(at) < roundTime { // a new owner has that long to say that it listens
			silent = append(silent, p)
		}
	}
	if err == nil && len(silent) > 0 {
		err = silentError{silent, x.Group}
	}
	return busy, err
}

// expectUnstarted notes the partitions that may have something waiting, and whose commits do not show that an owner has begun on it.
func (x *exchange) expectUnstarted(commits map[cluster.Partition]offsets.Commit) error {
	idle := slices.DeleteFunc(slices.Clone(x.partitions), func(p cluster.Partition) bool { return commits[p].InUse() })
	starts, startsErr := x.client.Offsets(idle, sarama.OffsetOldest)
	ends, err := x.client.Offsets(idle, sarama.OffsetNewest)
	for _, p := range x.partitions {
		if commits[p].Parking.Messages > 0 || ends[p] > max(starts[p], commits[p].Offset) {
			x.expectedAt[p] = time.Now()
		}
	}
	return cmp.Or(startsErr, err)
}

// A silentError names the partitions whose owners have not answered.
type silentError struct {
	partitions []cluster.Partition
	group      string
}

func (e silentError) Error() string {
	return fmt.Sprintf("no answer for %s within %s; the owner is down, or lacks Read on the groups that begin with %q",
		names(e.partitions), silentFor, offsets.GroupPrefix(e.group))
}

// names lists the first few of some partitions.
func names(partitions []cluster.Partition) string {
	const most = 5
	slices.SortFunc(partitions, cluster.Partition.Compare)
	partitions = slices.Compact(partitions)
	var words []string
	for _, p := range partitions[:min(len(partitions), most)] {
		words = append(words, p.String())
	}
	if len(partitions) > most {
		words = append(words, fmt.Sprintf("and %d more", len(partitions)-most))
	}
	return strings.Join(words, ", ")
}

// pause waits between two polls, for a time that keeps askers from overwriting each other in step.
func pause(ctx context.Context) {
	select {
	case <-time.After(fastPoll + rand.N(fastPoll)):
	case <-ctx.Done():
	}
}
