package shunt

// This is the only test file that knows the router's insides. The others use its public
// API and the fakeKafka, and so outlast changes to the engine.

import (
	"context"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shunt/shunt/internal/engine"
	"github.com/shunt/shunt/internal/offsets"
	"github.com/shunt/shunt/internal/produce"
)

const (
	fakeGroup      = "billing"
	fakePartitions = 3                      // of every topic
	republishAfter = 100 * time.Millisecond // a refused publish
	publishGrace   = 3 * time.Second        // for publishes under way when a claim ends
)

var errTooLarge = produce.ErrTooLarge

// A fakeKafka is a cluster in memory with one router in its group. It lives in a synctest bubble.
type fakeKafka struct {
	*Router
	Log *logBook
	// OnMark, if set before Start, sees each mark and the drops that it lists.
	OnMark func(at place, next int64, drops []int64)

	t          *testing.T
	x          *run
	session    context.Context
	endSession context.CancelFunc
	out        *fakeProducer

	mu   sync.Mutex
	logs map[place]*fakeLog
}

type place struct {
	topic     string
	partition int32
}

// A fakeLog is a partition, with the group's mark and the claim on it. Its cluster's lock guards it.
type fakeLog struct {
	place
	k        *fakeKafka
	records  []*sarama.ConsumerMessage
	messages []*Message // records, as tests read them
	end      int64
	mark     offsets.Commit
	metadata string
	claim    *fakeClaim // nil while revoked
}

// newKafka returns a cluster whose router has not started. The test's end shuts it down.
func newKafka(t *testing.T, opts ...RouterOption) *fakeKafka {
	k := &fakeKafka{t: t, Log: new(logBook), logs: map[place]*fakeLog{}}
	k.out = &fakeProducer{k: k, queues: map[string][]fakeRequest{}, closed: make(chan struct{})}
	var err error
	k.Router, err = New([]string{"fake.invalid:9092"}, fakeGroup, append([]RouterOption{WithLogger(slog.New(slog.NewJSONHandler(k.Log, nil)))}, opts...)...)
	require.NoError(t, err)
	t.Cleanup(k.Stop)
	return k
}

// Start registers topics, and does what Run does once it has been given every partition.
func (k *fakeKafka) Start(topics ...*Topic) *fakeKafka {
	x, err := k.Register(topics...).begin(context.Background())
	require.NoError(k.t, err)
	meter, err := x.otel.meter(fakeGroup)
	require.NoError(k.t, err)
	x.connect(k.out, meter)
	k.x = x
	k.join()
	go func() {
		<-x.ctx.Done()
		k.awaitClaims()
		_ = k.out.Close()
		k.end(x)
	}()
	synctest.Wait()
	return k
}

// Stop shuts the router down, and waits for that.
func (k *fakeKafka) Stop() { assert.NoError(k.t, k.Shutdown(context.Background())) }

func (k *fakeKafka) join() {
	k.session, k.endSession = context.WithCancel(k.x.ctx) //nolint:gosec // Rebalance or the run's end cancels it
	for topic := range k.x.routes {
		for partition := range int32(fakePartitions) {
			k.Assign(topic, partition)
		}
	}
}

func (k *fakeKafka) awaitClaims() {
	for topic := range k.x.routes {
		for partition := range int32(fakePartitions) {
			if c := k.claimOn(topic, partition); c != nil {
				<-c.released
			}
		}
	}
}

// Rebalance ends the session, as an eager rebalance does, calls between if it is given one,
// and assigns every partition again.
func (k *fakeKafka) Rebalance(between ...func()) {
	k.endSession()
	k.awaitClaims()
	for _, fn := range between {
		fn()
	}
	k.join()
	synctest.Wait()
}

// Revoke takes one partition away, as a cooperative rebalance does, and waits for its release.
func (k *fakeKafka) Revoke(topic string, partition int32) {
	c := k.claimOn(topic, partition)
	close(c.revoked)
	<-c.released
}

// Assign gives the router a partition, from its mark on.
func (k *fakeKafka) Assign(topic string, partition int32) {
	k.mu.Lock()
	log := k.log(topic, partition)
	c := &fakeClaim{
		log: log, session: k.session, fetching: true, records: make(chan *sarama.ConsumerMessage, 16),
		wake: make(chan struct{}, 1), revoked: make(chan struct{}), released: make(chan struct{}),
	}
	c.next, _ = slices.BinarySearchFunc(log.messages, log.mark.Offset, func(m *Message, offset int64) int { return int(m.Offset - offset) })
	from := log.mark
	from.Set = slices.Clone(from.Set)
	c.engine = k.x.open(c, c, engine.Controls{Fetch: c.setFetching, End: c.end, Stop: engine.Stop{
		Drain:     func() (context.Context, context.CancelFunc) { return context.WithTimeout(k.x.hurried, k.drain) },
		Publishes: func() (context.Context, context.CancelFunc) { return context.WithTimeout(k.x.hurried, publishGrace) },
	}})
	log.claim = c
	k.mu.Unlock()

	c.engine.Start(from)
	go c.feed()
	go func() {
		defer close(c.released)
		c.engine.Run()
	}()
}

func (k *fakeKafka) log(topic string, partition int32) *fakeLog {
	at := place{topic, partition}
	if k.logs[at] == nil {
		k.logs[at] = &fakeLog{place: at, k: k}
	}
	return k.logs[at]
}

// look returns a copy of a partition as it is now.
func (k *fakeKafka) look(topic string, partition int32) fakeLog {
	k.mu.Lock()
	defer k.mu.Unlock()
	return *k.log(topic, partition)
}

func (k *fakeKafka) claimOn(topic string, partition int32) *fakeClaim {
	return k.look(topic, partition).claim
}

// Records returns what a partition holds.
func (k *fakeKafka) Records(topic string, partition int32) []*Message {
	return k.look(topic, partition).messages
}

// Marked returns the offset from which a partition would be delivered again.
func (k *fakeKafka) Marked(topic string, partition int32) int64 {
	return k.look(topic, partition).mark.Offset
}

// Metadata returns that of a partition's mark.
func (k *fakeKafka) Metadata(topic string, partition int32) string {
	return k.look(topic, partition).metadata
}

// Drops returns the offsets that a partition's mark lists as dropped.
func (k *fakeKafka) Drops(topic string, partition int32) []int64 {
	return listed(k.look(topic, partition).mark.Set)
}

func listed(set offsets.Set) (all []int64) {
	for _, r := range set {
		for offset := r.From; offset < r.To; offset++ {
			all = append(all, offset)
		}
	}
	return all
}

// Unfetched returns how many of a partition's records the router has not asked for.
func (k *fakeKafka) Unfetched(topic string, partition int32) int {
	k.mu.Lock()
	defer k.mu.Unlock()
	log := k.log(topic, partition)
	return len(log.records) - log.claim.next
}

// PartitionStatus returns what Status would list for a partition.
func (k *fakeKafka) PartitionStatus(topic string, partition int32) PartitionStatus {
	s := k.claimOn(topic, partition).engine.Status()
	return PartitionStatus{Lag: s.Lag, Running: s.Running, Waiting: s.Waiting, OldestAge: s.OldestAge, Drops: s.Drops, Held: Hold(s.Held), Error: s.Error}
}

// A fakeClaim is a Claim and its Session.
type fakeClaim struct {
	log      *fakeLog
	engine   *engine.Partition
	session  context.Context
	records  chan *sarama.ConsumerMessage
	wake     chan struct{}
	revoked  chan struct{}
	released chan struct{}

	// The cluster's lock guards these.
	next     int // index in log.records
	fetching bool
}

func (c *fakeClaim) Topic() string                            { return c.log.topic }
func (c *fakeClaim) Partition() int32                         { return c.log.partition }
func (c *fakeClaim) Messages() <-chan *sarama.ConsumerMessage { return c.records }
func (c *fakeClaim) Context() context.Context                 { return c.session }
func (c *fakeClaim) end() int64                               { return c.log.k.look(c.log.topic, c.log.partition).end }

func (c *fakeClaim) MarkMessage(msg *sarama.ConsumerMessage, metadata string) {
	k := c.log.k
	list, err := offsets.Decode(metadata)
	if err != nil || (place{msg.Topic, msg.Partition}) != c.log.place {
		k.t.Errorf("claim on %v marked %s/%d with metadata %q", c.log.place, msg.Topic, msg.Partition, metadata)
	}
	if k.OnMark != nil {
		k.OnMark(c.log.place, msg.Offset+1, listed(list.Set))
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	c.log.mark, c.log.metadata = offsets.Commit{Offset: msg.Offset + 1, List: list}, metadata
}

// A fakeProducer stores each topic's records in order, on the partition with the number of their original one.
type fakeProducer struct {
	Producer // never called: hops are not sent one at a time
	k        *fakeKafka
	closed   chan struct{}
	wg       sync.WaitGroup

	mu      sync.Mutex
	queues  map[string][]fakeRequest // a topic is listed while it has a goroutine
	latency time.Duration
	refuse  func(*Message) error
}

type fakeRequest struct {
	*produce.Request
	at time.Time // when the broker answers
}

// SetLatency sets how long a publish takes. Publishes overlap.
func (k *fakeKafka) SetLatency(d time.Duration) {
	k.out.mu.Lock()
	defer k.out.mu.Unlock()
	k.out.latency = d
}

// Refuse has fn decide each try of a publish. The record is stored if fn, or its result, is nil.
func (k *fakeKafka) Refuse(fn func(*Message) error) {
	k.out.mu.Lock()
	defer k.out.mu.Unlock()
	k.out.refuse = fn
}

func (p *fakeProducer) Send(req *produce.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	topic := req.Message.Topic
	queue, busy := p.queues[topic]
	p.queues[topic] = append(queue, fakeRequest{req, time.Now().Add(p.latency)})
	if !busy {
		p.wg.Go(func() { p.serve(topic) })
	}
}

func (p *fakeProducer) serve(topic string) {
	var queue []fakeRequest
	for {
		p.mu.Lock()
		queue, p.queues[topic] = append(queue, p.queues[topic]...), nil
		if len(queue) == 0 {
			delete(p.queues, topic)
			p.mu.Unlock()
			return
		}
		p.mu.Unlock()

		err := p.write(queue[0])
		if err == nil || err == errTooLarge || err == produce.ErrClosed { //nolint:errorlint // they are never wrapped here
			queue[0].Owner.Done(err)
			queue = queue[1:]
			continue
		}
		queue = slices.DeleteFunc(queue, func(req fakeRequest) bool {
			again := req.Owner.Retry(err)
			if !again {
				req.Owner.Done(err)
			}
			return !again
		})
		if len(queue) > 0 {
			queue[0].at = time.Now().Add(republishAfter)
		}
	}
}

func (p *fakeProducer) write(req fakeRequest) error {
	select {
	case <-time.After(time.Until(req.at)):
	case <-p.closed:
		return produce.ErrClosed
	}
	sent := &req.Message
	msg := Message{Topic: sent.Topic, Timestamp: sent.Timestamp, Key: encoded(sent.Key), Value: encoded(sent.Value)}
	for _, h := range req.Meta.Append(slices.Clip(sent.Headers)) {
		msg.Headers = append(msg.Headers, Header{string(h.Key), h.Value})
	}
	original, _ := strconv.ParseUint(headersOf(&msg)["x-shunt-original-partition"], 10, 31)
	msg.Partition = int32(original % fakePartitions)

	p.mu.Lock()
	refuse := p.refuse
	p.mu.Unlock()
	if refuse != nil {
		if err := refuse(&msg); err != nil {
			return err
		}
	}
	p.k.Append(msg)
	sent.Partition, sent.Offset = msg.Partition, p.k.look(msg.Topic, msg.Partition).end-1
	return nil
}

func encoded(e sarama.Encoder) []byte {
	if e == nil {
		return nil
	}
	b, _ := e.Encode()
	return b
}

func (p *fakeProducer) Close() error {
	close(p.closed)
	p.wg.Wait()
	return nil
}
