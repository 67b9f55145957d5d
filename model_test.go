package shunt

import (
	"bytes"
	"context"
	"hash/crc32"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/shunt/shunt/internal/offsets"
)

// A model plays the handlers and the broker of a random scenario, and says what the router may
// do next. It shares no logic with the router: a chain is just the list of its attempts.
type model struct {
	t       *testing.T
	k       *fakeKafka
	workers int
	plans   map[string]*topicPlan // by main or retry topic

	mu       sync.Mutex
	dice     *rand.Rand
	running  int
	claims   map[place]map[int64]*modelDelivery // by offset, since the partition was last assigned
	marks    map[place]int64
	drops    map[place][]int64     // below the mark
	finished map[place]offsets.Set // beyond the mark
	stored   map[modelCopy]int
	owed     map[modelCopy]int       // publishes that failures have called for
	since    map[modelCopy]time.Time // the first of those failures
}

type topicPlan struct {
	ordering                 Ordering
	batch, workers, prefetch int
	attempts                 []plannedAttempt
	dlq                      string
	running                  int
}

type plannedAttempt struct {
	topic             string // empty for an inline one
	step, stepAttempt int
	wait              time.Duration
}

type modelDelivery struct {
	state     deliveryState
	planned   int // index in the plan's attempts
	attempts  int
	notBefore time.Time
	result    error     // of the last call
	copy      modelCopy // that settles it, if it is forwarded
}

type deliveryState string

const (
	isPending   deliveryState = "pending"
	isRunning   deliveryState = "running"
	isFailed    deliveryState = "failed" // and stays so if the router finds that it was canceled
	isCanceled  deliveryState = "canceled"
	isHandled   deliveryState = "handled"
	isForwarded deliveryState = "forwarded"
	isDropped   deliveryState = "dropped"
)

// A modelCopy is a hop or a dead letter.
type modelCopy struct {
	value, topic          string
	attempts, stepAttempt int
}

const modelOutage = 40 * ms

var (
	errModelPermanent   = Permanent(errBoom)
	errModelUnavailable = Unavailable(errDown, modelOutage)
)

func newModel(t *testing.T, dice *rand.Rand) *model {
	return &model{
		t: t, dice: dice, plans: map[string]*topicPlan{}, claims: map[place]map[int64]*modelDelivery{},
		marks: map[place]int64{}, drops: map[place][]int64{}, owed: map[modelCopy]int{}, stored: map[modelCopy]int{},
		since: map[modelCopy]time.Time{}, finished: map[place]offsets.Set{},
	}
}

func (m *model) expect(ok bool, msg *Message, format string, args ...any) {
	if !ok {
		m.t.Helper()
		m.t.Errorf("%s/%d@%d: "+format, append([]any{msg.Topic, msg.Partition, msg.Offset}, args...)...)
	}
}

// released is forget for partitions whose last marks were stored.
func (m *model) released(places ...place) {
	for _, at := range places {
		m.expectRemembered(at)
	}
	m.forget(places...)
}

// damaged checks what is left of a mark, and remembers that in its place.
func (m *model) damaged(at place, left offsets.Commit) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.expectFinished(at, left.Finished)
}

// forget starts the deliveries of released partitions afresh, except those that their marks say are finished.
func (m *model) forget(places ...place) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, at := range places {
		maps.DeleteFunc(m.claims[at], func(offset int64, _ *modelDelivery) bool { return !m.finished[at].Has(offset) })
	}
}

func (m *model) delivery(msg *Message) *modelDelivery {
	at := place{msg.Topic, msg.Partition}
	if m.claims[at] == nil {
		m.claims[at] = map[int64]*modelDelivery{}
	}
	if m.claims[at][msg.Offset] == nil {
		from, plan := copyOf(msg), m.plans[msg.Topic].attempts
		i := slices.IndexFunc(plan, func(a plannedAttempt) bool { return a.topic == msg.Topic && a.stepAttempt == from.stepAttempt })
		due := m.since[from].Add(plan[i].wait)
		if msg.Retry != nil && msg.Retry.NotBefore.After(due) { // a duplicate, from a later failure
			due = msg.Retry.NotBefore
		}
		m.claims[at][msg.Offset] = &modelDelivery{state: isPending, planned: i, attempts: from.attempts, notBefore: due}
	}
	return m.claims[at][msg.Offset]
}

func copyOf(msg *Message) modelCopy {
	c, headers := modelCopy{value: string(msg.Value), topic: msg.Topic}, headersOf(msg)
	c.attempts, _ = strconv.Atoi(headers["x-shunt-attempts"])
	if msg.Topic != "dlq" {
		c.stepAttempt, _ = strconv.Atoi(headers["x-shunt-step-attempt"])
	}
	return c
}

// unmarked returns the records of a partition from its mark up to, but not including, end.
func (m *model) unmarked(at place, end int64) []*Message {
	return slices.DeleteFunc(slices.Clone(m.k.Records(at.topic, at.partition)), func(rec *Message) bool {
		return rec.Offset < m.marks[at] || rec.Offset >= end
	})
}

func (m *model) isSettled(rec *Message) bool {
	d := m.delivery(rec)
	return d.state == isHandled || d.state == isDropped || d.state == isForwarded && m.stored[d.copy] > 0
}

func (m *model) handleOne(ctx context.Context, msg *Message) error {
	return m.handle(ctx, []*Message{msg}).(BatchError)[0] //nolint:errorlint // handle returns nothing else
}

func (m *model) handle(ctx context.Context, msgs []*Message) error {
	if took, heedsContext := m.begin(msgs); heedsContext {
		_ = takes(took)(ctx, nil)
	} else {
		time.Sleep(took)
	}
	errs, panics := m.finish(msgs, ctx.Err() != nil)
	if panics {
		panic("boom")
	}
	return errs
}

func (m *model) begin(msgs []*Message) (took time.Duration, heedsContext bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	first, plan := msgs[0], m.plans[msgs[0].Topic]
	m.running++
	plan.running++
	m.expect(m.running <= m.workers, first, "%d calls run on %d workers", m.running, m.workers)
	m.expect(plan.running <= plan.workers, first, "%d calls run on the topic's %d workers", plan.running, plan.workers)
	m.expect(len(msgs) <= plan.batch, first, "a batch of %d exceeds %d", len(msgs), plan.batch)
	for i, msg := range msgs {
		d := m.delivery(msg)
		m.expect(d.state == isPending, msg, "is called though %s", d.state)
		m.expect(!time.Now().Before(d.notBefore), msg, "runs %s early", time.Until(d.notBefore))
		m.expect(msg.Topic == first.Topic && msg.Partition == first.Partition, msg, "is in another partition's batch")
		m.expect(i == 0 || msgs[i-1].Offset < msg.Offset, msg, "is out of order in its batch")
		m.expectTurn(msg, msgs)
		d.state = isRunning
	}
	return oneOf(m.dice, 0, 0, ms, 20*ms, 300*ms), m.dice.IntN(2) == 0
}

// expectTurn checks that the ordering and the prefetch allow msg to run in batch.
func (m *model) expectTurn(msg *Message, batch []*Message) {
	plan, earlier := m.plans[msg.Topic], m.unmarked(place{msg.Topic, msg.Partition}, msg.Offset)
	for i, rec := range earlier {
		m.expect(len(earlier)-i < plan.prefetch || m.isSettled(rec), msg, "is more than the prefetch ahead of %d", rec.Offset)
		sameKey := msg.Key != nil && rec.Key != nil && bytes.Equal(msg.Key, rec.Key)
		together := slices.ContainsFunc(batch, func(b *Message) bool { return b.Offset == rec.Offset })
		notDue := msg.Retry != nil && !sameKey && m.mayWait(rec, msg)
		if !together && (plan.ordering == ByPartition && !notDue || plan.ordering == ByKey && sameKey) {
			state := m.delivery(rec).state
			m.expect(state == isHandled || state == isForwarded || state == isDropped, msg, "runs while %d is %s", rec.Offset, state)
		}
	}
}

// mayWait reports whether the hop rec has not begun, and came due later than msg, or is behind one of its key that did.
func (m *model) mayWait(rec, msg *Message) bool {
	dueAt := func(hop *Message) time.Time {
		at, _ := time.Parse(time.RFC3339Nano, headersOf(hop)["x-shunt-not-before"])
		return at
	}
	return m.delivery(rec).result == nil && slices.ContainsFunc(m.unmarked(place{rec.Topic, rec.Partition}, rec.Offset+1), func(earlier *Message) bool {
		return bytes.Equal(earlier.Key, rec.Key) && dueAt(earlier).After(dueAt(msg))
	})
}

func (m *model) finish(msgs []*Message, canceled bool) (errs BatchError, panics bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.running--
	m.plans[msgs[0].Topic].running--
	errs, panics = BatchError{}, m.dice.IntN(25) == 0
	for i, msg := range msgs {
		d := m.delivery(msg)
		d.result = oneOf(m.dice, nil, nil, nil, errBoom, errBoom, errBoom, errBoom, errBoom, errBoom, errBoom, errModelPermanent, errModelUnavailable)
		if panics {
			d.result = errBoom
		}
		switch errs[i] = d.result; {
		case d.result == nil:
			d.state = isHandled
		case canceled:
			d.state = isCanceled
		default:
			d.state = isFailed
		}
	}
	return errs, panics
}

// failed moves a delivery along its plan, and checks that the router does the same.
func (m *model) failed(_ context.Context, f Failure) {
	m.mu.Lock()
	defer m.mu.Unlock()
	d, plan := m.delivery(f.Message), m.plans[f.Message.Topic]
	m.expect(d.state == isFailed, f.Message, "has a failure counted though %s", d.state)
	next := d.advance(plan, string(f.Message.Value))
	m.expect(f.Next == next && f.Attempts == d.attempts, f.Message, "goes to %s after %d attempts; want %s after %d", f.Next, f.Attempts, next, d.attempts)
	if d.state == isForwarded {
		if m.owed[d.copy]++; m.owed[d.copy] == 1 {
			m.since[d.copy] = time.Now()
		}
	}
}

//nolint:errorlint // the results are the model's own values
func (d *modelDelivery) advance(plan *topicPlan, value string) Next {
	if d.result == errModelUnavailable {
		d.state, d.notBefore = isPending, time.Now().Add(modelOutage)
		return NextUnavailable
	}
	d.attempts++
	d.planned++
	rest := plan.attempts[d.planned:]
	if d.result == errModelPermanent {
		rest = nil
	}
	if len(rest) > 0 && rest[0].topic == "" {
		d.state, d.notBefore = isPending, time.Now().Add(rest[0].wait)
		return NextInProcess
	}

	d.state = isDropped
	for _, a := range append(slices.Clone(rest), plannedAttempt{topic: plan.dlq}) {
		if a.topic != "" && !tooLargeFor(a.topic, value) {
			d.state, d.copy = isForwarded, modelCopy{value, a.topic, d.attempts, a.stepAttempt}
			break
		}
	}
	switch {
	case len(rest) > 0:
		return NextRetryTopic
	case plan.dlq != "":
		return NextDLQ
	default:
		return NextDrop
	}
}

func tooLargeFor(topic, value string) bool { return crc32.ChecksumIEEE([]byte(topic+value))%11 == 0 }

func (m *model) publish(msg *Message) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if tooLargeFor(msg.Topic, string(msg.Value)) {
		return errTooLarge
	}
	if m.dice.IntN(5) == 0 {
		return errDown
	}
	c := copyOf(msg)
	m.stored[c]++
	m.expect(m.stored[c] <= m.owed[c], msg, "no failure called for %+v", c)
	return nil
}

func (m *model) marked(at place, commit offsets.Commit) {
	m.mu.Lock()
	defer m.mu.Unlock()
	next, drops := commit.Offset, listed(commit.Set)
	mark := &Message{Topic: at.topic, Partition: at.partition, Offset: next}
	m.expect(next >= m.marks[at], mark, "the mark falls back from %d", m.marks[at])
	for _, rec := range m.unmarked(at, next) {
		m.expect(m.isSettled(rec), rec, "is marked though %s and not settled", m.delivery(rec).state)
		if m.delivery(rec).state == isDropped {
			m.drops[at] = append(m.drops[at], rec.Offset)
		}
	}
	m.marks[at] = next
	m.expect(slices.Equal(drops, m.drops[at]), mark, "the mark lists the drops %v; want %v", drops, m.drops[at])
	m.expectFinished(at, commit.Finished)
}

func (m *model) isOrdered(rec *Message) bool {
	ordering := m.plans[rec.Topic].ordering
	return ordering == ByPartition || ordering == ByKey && rec.Key != nil
}

// expectFinished checks what a mark says of the records beyond it, and remembers that.
func (m *model) expectFinished(at place, finished offsets.Finished) {
	m.finished[at] = finished.All()
	unfinished := map[string]int64{} // by key
	for _, rec := range m.unmarked(at, m.finished[at].End()) {
		ordered := m.isOrdered(rec)
		if !m.finished[at].Has(rec.Offset) {
			if ordered {
				unfinished[string(rec.Key)] = rec.Offset
			}
			continue
		}
		state := m.delivery(rec).state
		m.expect(m.isSettled(rec), rec, "is finished though %s and not settled", state)
		m.expect(finished.Dropped.Has(rec.Offset) == (state == isDropped), rec, "is %s, and the finished drops are %v", state, finished.Dropped)
		earlier, overtakes := unfinished[string(rec.Key)]
		m.expect(!ordered || !overtakes, rec, "is finished before %d of its key", earlier)
	}
}

// expectRemembered checks that the last mark of a released partition leaves out no settled record
// unless an earlier one of its key is left out too.
func (m *model) expectRemembered(at place) {
	m.mu.Lock()
	defer m.mu.Unlock()
	unfinished := map[string]bool{}
	for _, rec := range m.unmarked(at, math.MaxInt64) {
		if d := m.claims[at][rec.Offset]; !m.finished[at].Has(rec.Offset) {
			if m.plans[at.topic].ordering == ByPartition && unfinished[string(rec.Key)] {
				return // it may be repeated, and then so is the rest
			}
			m.expect(d == nil || d.state != isHandled || m.isOrdered(rec) && unfinished[string(rec.Key)], rec, "was handled, and will be again")
			if m.isOrdered(rec) {
				unfinished[string(rec.Key)] = true
			}
		}
	}
}
