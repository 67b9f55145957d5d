package shunt

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shunt/shunt/internal/crash"
	"github.com/shunt/shunt/internal/offsets"
)

// This is TestRandomScenariosKeepEveryGuarantee for chains that park, whose promises are about keys and not deliveries.
func TestRandomScenariosWithParkingKeepEveryGuarantee(t *testing.T) {
	t.Parallel()
	for seed := range *seedCount {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			bubble(t, func(t *testing.T) { newParkScenario(t, uint64(seed)).play() })
		})
	}
}

// A parkScenario plays the handler and the broker, and judges each call as it happens.
type parkScenario struct {
	t        *testing.T
	k        *fakeKafka
	rand     *rand.Rand
	ordering Ordering
	batch    int
	waits    []time.Duration // after each attempt but the last
	clean    bool            // every write succeeds and nothing dies, so nothing may be repeated

	mu       sync.Mutex
	dice     *rand.Rand
	healed   bool
	messages map[string]*parkedFate // by value
	lines    map[string]*parkedLine
	running  map[int32]int // calls, by partition
}

type parkedLine struct {
	fates   []*parkedFate
	running bool
	last    int // the index of the message that has settled last
	floor   int // the next call may be for no message past this index
}

type parkedFate struct {
	line             *parkedLine
	index            int
	at               place
	offset           int64
	attempts         int
	notBefore        time.Time
	handled, givenUp int
	parked           bool // by its last failure
	marked           bool
	behind           bool // it was failed behind another
}

func newParkScenario(t *testing.T, seed uint64) *parkScenario {
	r := rand.New(rand.NewPCG(seed, 2))
	s := &parkScenario{
		t: t, rand: r, dice: rand.New(rand.NewPCG(seed, 3)), ordering: oneOf(r, ByPartition, ByKey, ByKey, Unordered), batch: oneOf(r, 1, 1, 2, 7),
		clean: r.IntN(3) == 0, messages: map[string]*parkedFate{}, lines: map[string]*parkedLine{}, running: map[int32]int{},
	}
	s.k = newKafka(t, WithWorkers(oneOf(r, 1, 2, 20)), WithDrainTimeout(oneOf(r, 0, time.Second)), WithBufferLimit(oneOf[int64](r, 1, 40<<10, 1<<30)))
	s.k.Sized("parked", oneOf[int32](r, 1, 2, 3)).OnMark = s.marked
	s.k.SetLatency(oneOf(r, 0, 3*ms, 150*ms))
	if !s.clean {
		s.k.Refuse(s.publish)
	}

	var steps []RetryStep
	if n := r.IntN(3); n > 0 {
		steps, s.waits = append(steps, steady(n, 20*ms)), slices.Repeat([]time.Duration{20 * ms}, n)
	}
	n, wait := 1+r.IntN(3), oneOf(r, 5*ms, 300*ms, 5*time.Second)
	steps, s.waits = append(steps, parks(n, wait)), append(s.waits, slices.Repeat([]time.Duration{wait}, n)...)
	opts := []TopicOption{WithRetry(steps...), WithDLQ("dlq"), WithOrdering(s.ordering), WithPrefetch(oneOf(r, 1, 4, 8192)), WithOnFailure(s.failed)}
	topic := NewBatchTopic("orders", s.handle, append(opts, WithBatch(s.batch, oneOf(r, 0, 10*ms)))...)
	if s.batch == 1 {
		topic = NewTopic("orders", func(ctx context.Context, msg *Message) error {
			return s.handle(ctx, []*Message{msg}).(BatchError)[0] //nolint:errorlint // handle returns nothing else
		}, opts...)
	}
	t.Logf("ordering %d, batches of %d, waits %v, clean: %t", s.ordering, s.batch, s.waits, s.clean)
	s.k.Start(topic)
	return s
}

func (s *parkScenario) play() {
	for range 25 {
		s.produce()
		synctest.Sleep(oneOf(s.rand, 0, 2*ms, 25*ms, 400*ms, 3*time.Second))
		s.disturb()
	}
	s.mu.Lock()
	s.healed = true
	s.mu.Unlock()
	for deadline := time.Now().Add(2 * time.Hour); !s.settled(); synctest.Sleep(time.Second) {
		require.True(s.t, time.Now().Before(deadline), "some message never settled")
	}
	s.k.Stop()

	require.Zero(s.t, s.k.Compact("parked"))
	for value, f := range s.messages {
		dead := slices.Contains(s.k.Values("dlq"), value)
		require.True(s.t, f.handled > 0 || dead, "%.12s is lost", value)
		require.True(s.t, !s.clean || f.handled+f.givenUp == 1, "%.12s is repeated", value)
		require.Equal(s.t, len(f.line.fates)-1, f.line.last, "an old message has the last word on the key of %.12s", value)
	}
}

func (s *parkScenario) produce() {
	r := s.rand
	for range r.IntN(8) {
		s.mu.Lock()
		msg := Message{Topic: "orders", Partition: oneOf[int32](r, 0, 0, 0, 1, 2), Key: oneOf(r, nil, []byte{}, []byte("a"), []byte("a"), []byte("b"))}
		if msg.Key == nil && s.clean && s.ordering == ByPartition && s.batch > 1 {
			msg.Key = []byte("c") // a success behind a failure of its batch would be repeated, as keyless records are in order too
		}
		msg.Offset = s.k.look("orders", msg.Partition).end + oneOf[int64](r, 0, 0, 1, 50)
		msg.Value = fmt.Appendf(nil, "<%d>%s", len(s.messages), strings.Repeat(" ", oneOf(r, 0, 0, 2000)))
		name := fmt.Sprint(msg.Partition, "/", string(msg.Key))
		if msg.Key == nil || s.ordering == Unordered {
			name = string(msg.Value)
		}
		if s.lines[name] == nil {
			s.lines[name] = &parkedLine{last: -1}
		}
		line := s.lines[name]
		f := &parkedFate{line: line, index: len(line.fates), at: place{"orders", msg.Partition}, offset: msg.Offset}
		s.messages[string(msg.Value)], line.fates = f, append(line.fates, f)
		s.mu.Unlock()
		s.k.Append(msg)
	}
}

func (s *parkScenario) disturb() {
	switch choice := s.rand.IntN(12); {
	case choice == 0:
		s.k.Rebalance(s.restarted)
	case choice == 1:
		s.k.Revoke("orders", 0)
		s.restarted()
		s.k.Assign("orders", 0)
	case choice == 2:
		s.k.Compact("parked")
	case choice == 3:
		require.NoError(s.t, s.k.Pause("orders"))
		synctest.Sleep(50 * ms)
		require.NoError(s.t, s.k.Resume("orders"))
	case s.clean:
	case choice < 7:
		s.k.Die()
		s.k.Revive(s.restarted)
	case choice == 7:
		s.k.Rebalance(func() {
			s.k.Sized("parked", 4).Reset("orders", 0, oneOf(s.rand, 0, s.k.look("orders", 0).mark.Offset), false)
		}, s.restarted)
	}
}

// restarted allows for what a new owner forgets: the attempts and waits of a message that was not parked.
func (s *parkScenario) restarted() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, f := range s.messages {
		if !f.parked {
			f.attempts, f.notBefore = -1, time.Time{}
		}
	}
}

var (
	errModelLater   = RetryAfter(errBoom, 1500*ms)
	errModelShortly = RetryAfter(errBoom, 30*ms)
)

func (s *parkScenario) expect(ok bool, msg *Message, format string, args ...any) {
	if !ok {
		s.t.Helper()
		s.t.Errorf("%d@%d %.6s: "+format, append([]any{msg.Partition, msg.Offset, msg.Value}, args...)...)
	}
}

func (s *parkScenario) handle(ctx context.Context, msgs []*Message) error {
	_ = takes(s.begin(msgs))(ctx, nil)
	return s.finish(msgs)
}

func (s *parkScenario) begin(msgs []*Message) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running[msgs[0].Partition]++
	s.expect(s.ordering != ByPartition || s.running[msgs[0].Partition] == 1, msgs[0], "runs beside another call of its partition")
	s.expect(len(msgs) <= s.batch, msgs[0], "a batch of %d exceeds %d", len(msgs), s.batch)
	next := map[*parkedLine]int{}
	for i, msg := range msgs {
		f := s.messages[string(msg.Value)]
		s.expect(msg.Topic == "orders" && msg.Partition == f.at.partition && msg.Offset == f.offset, msg, "is not where it was")
		s.expect(i == 0 || msgs[i-1].Offset <= msg.Offset, msg, "is out of order in its batch")
		s.expect(!s.clean || !time.Now().Before(f.notBefore), msg, "runs %s early", time.Until(f.notBefore))
		floor, seen := next[f.line]
		if !seen {
			floor = f.line.floor
			s.expect(!f.line.running, msg, "runs beside another call for its key")
		}
		s.expect(f.index == floor || !s.clean && f.index < floor, msg, "is message %d of its key, and it is the turn of %d", f.index, floor)
		next[f.line], f.line.running = max(floor, f.index+1), true
	}
	return oneOf(s.dice, 0, 0, ms, 20*ms, 300*ms)
}

func (s *parkScenario) finish(msgs []*Message) BatchError {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running[msgs[0].Partition]--
	errs, behind := BatchError{}, map[*parkedLine]error{}
	for i, msg := range msgs {
		f := s.messages[string(msg.Value)]
		errs[i], f.line.running = behind[f.line], false
		if f.behind = errs[i] != nil; !f.behind {
			errs[i] = oneOf(s.dice, nil, nil, nil, nil, errBoom, errBoom, errBoom, errBoom, errBoom, errModelPermanent, errModelUnavailable, errModelLater, errModelShortly)
		}
		if behind[f.line] = errs[i]; errs[i] == nil {
			f.handled++
			f.settle()
		}
	}
	return errs
}

func (f *parkedFate) settle() {
	f.line.last, f.line.floor = f.index, max(f.line.floor, f.index+1)
}

// failed checks that attempts are counted through every clean restart, and notes when the next may be.
//
//nolint:errorlint // the errors are the scenario's own values
func (s *parkScenario) failed(_ context.Context, failure Failure) {
	s.mu.Lock()
	defer s.mu.Unlock()
	msg := failure.Message
	f, used := s.messages[string(msg.Value)], 0
	permanent := failure.Err == errModelPermanent || errors.Is(failure.Err, crash.ErrBlamed) // the deaths are frequent enough
	if f.behind = f.behind && !errors.Is(failure.Err, crash.ErrBlamed); !f.behind && (failure.Err == errBoom || permanent) {
		used = 1
	}
	s.expect(!s.clean || f.attempts < 0 || failure.Attempts == f.attempts+used, msg, "has had %d attempts; want %d", failure.Attempts, f.attempts+used)
	f.attempts = failure.Attempts
	givenUp := used == 1 && (permanent || f.attempts > len(s.waits))
	s.expect(givenUp == (failure.Next == NextDLQ), msg, "goes to %s after %d attempts and %v", failure.Next, f.attempts, failure.Err)
	switch f.parked = failure.Next == NextPark && !f.behind; {
	case givenUp:
		f.givenUp++
		f.settle()
	case f.behind:
	case used == 1:
		f.notBefore = time.Now().Add(s.waits[f.attempts-1])
	default:
		f.notBefore = time.Now().Add(failure.Wait)
	}
}

// publish refuses some messages for their size until the end, and any write now and then.
func (s *parkScenario) publish(msg *Message) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, value, _ := bytes.Cut(msg.Value, []byte("<"))
	switch {
	case !s.healed && len(value) > 2000 && crc32.ChecksumIEEE(value)%3 == 0 && (msg.Topic == "parked" || s.isStored(string(msg.Value))):
		return errTooLarge
	case s.dice.IntN(8) == 0 && !s.healed:
		return errDown
	default:
		return nil
	}
}

// isStored reports whether the parking topic has a message, and no tombstone for it.
func (s *parkScenario) isStored(value string) bool {
	for partition := range s.k.partitions("parked") {
		var key []byte
		for _, rec := range s.k.Records("parked", partition) {
			if bytes.Contains(rec.Value, []byte(value)) {
				key = rec.Key
			} else if rec.Value == nil && bytes.Equal(rec.Key, key) {
				key = nil
			}
		}
		if key != nil {
			return true
		}
	}
	return false
}

// marked checks that a mark passes only what is handled or stored.
func (s *parkScenario) marked(at place, mark offsets.Commit) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, rec := range s.k.Records(at.topic, at.partition) {
		value := string(bytes.TrimSpace(rec.Value))
		if f := s.messages[string(rec.Value)]; !f.marked && (rec.Offset < mark.Offset || mark.Finished.All().Has(rec.Offset)) {
			f.marked = true
			s.expect(f.handled > 0 || s.isStored(value) || slices.Contains(s.k.Values("dlq"), string(rec.Value)), rec, "is marked, and is nowhere")
		}
	}
}

func (s *parkScenario) settled() bool {
	for partition := range int32(fakePartitions) {
		if s.k.Marked("orders", partition) != s.k.look("orders", partition).end || s.k.look("orders", partition).mark.Parking.Messages > 0 {
			return false
		}
	}
	return true
}
