package shunt

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const ms = time.Millisecond

var (
	errBoom = errors.New("boom")
	errDown = errors.New("database is down")
)

// bubble runs fn on a clock of its own, and fails if it leaves a goroutine behind.
func bubble(t *testing.T, fn func(t *testing.T)) {
	t.Parallel()
	synctest.Test(t, fn)
}

// Produce stores values on partition 0 and lets the router react. "a:1" has the key "a"; "1" has none.
func (k *fakeKafka) Produce(topic string, values ...string) { k.ProduceTo(topic, 0, values...) }

// ProduceTo is Produce for any partition.
func (k *fakeKafka) ProduceTo(topic string, partition int32, values ...string) {
	k.Append(messagesOf(topic, partition, values)...)
	synctest.Wait()
}

func messagesOf(topic string, partition int32, values []string) []Message {
	msgs := make([]Message, len(values))
	for i, value := range values {
		msgs[i] = Message{Topic: topic, Partition: partition, Value: []byte(value)}
		if key, _, ok := strings.Cut(value, ":"); ok {
			msgs[i].Key = []byte(key)
		}
	}
	return msgs
}

// Values returns those on partition 0 of topic.
func (k *fakeKafka) Values(topic string) []string { return valuesOf(k.Records(topic, 0)) }

// numbered returns n values, "k0:0", "k1:1" and so on, that cycle through so many keys.
func numbered(n, keys int) []string {
	values := make([]string, n)
	for i := range values {
		values[i] = fmt.Sprintf("k%d:%d", i%keys, i)
	}
	return values
}

func mapped[T, U any](in []T, fn func(T) U) (out []U) {
	for _, v := range in {
		out = append(out, fn(v))
	}
	return out
}

func valuesOf(msgs []*Message) []string {
	return mapped(msgs, func(m *Message) string { return string(m.Value) })
}

func headersOf(msg *Message) map[string]string {
	headers := map[string]string{}
	for _, h := range msg.Headers {
		headers[h.Key] = string(h.Value)
	}
	return headers
}

// headerList takes keys and values in turn.
func headerList(pairs ...string) (headers []Header) {
	for pair := range slices.Chunk(pairs, 2) {
		headers = append(headers, Header{pair[0], []byte(pair[1])})
	}
	return headers
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }

// steady is an inline step whose waits are all the same.
func steady(attempts int, wait time.Duration) RetryStep {
	return InProcessWithBackoff(attempts, BackoffConfig{Initial: wait, Multiplier: 1})
}

func succeeds(context.Context, *Message) error { return nil }

func fails(context.Context, *Message) error { return errBoom }

// hangs returns only when its context ends.
func hangs(ctx context.Context, _ *Message) error {
	<-ctx.Done()
	return ctx.Err()
}

func returns(err error) HandlerFunc { return func(context.Context, *Message) error { return err } }

// takes succeeds after d, unless its context ends first.
func takes(d time.Duration) HandlerFunc {
	return func(ctx context.Context, _ *Message) error {
		select {
		case <-time.After(d):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// when gives fn the messages whose values contain word. The others succeed.
func when(word string, fn HandlerFunc) HandlerFunc {
	return func(ctx context.Context, msg *Message) error {
		if strings.Contains(string(msg.Value), word) {
			return fn(ctx, msg)
		}
		return nil
	}
}

// during gives fn the calls that begin within d from now. Later ones succeed.
func during(d time.Duration, fn HandlerFunc) HandlerFunc {
	end := time.Now().Add(d)
	return func(ctx context.Context, msg *Message) error {
		if time.Now().Before(end) {
			return fn(ctx, msg)
		}
		return nil
	}
}

// A journal collects values from several goroutines.
type journal[T any] struct {
	mu      sync.Mutex
	entries []T
}

func (j *journal[T]) Add(v T) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, v)
}

func (j *journal[T]) All() []T {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.entries)
}

// A spy notes the calls of a handler.
type spy struct {
	journal[spiedCall]
	fn    HandlerFunc
	began time.Time

	running, peak int // under the journal's lock
}

type spiedCall struct {
	msg *Message
	at  time.Duration // since the spy was made
}

func spyOn(fn HandlerFunc) *spy { return &spy{fn: fn, began: time.Now()} }

func (s *spy) Handle(ctx context.Context, msg *Message) error {
	s.Add(spiedCall{msg, time.Since(s.began)})
	s.count(1)
	defer s.count(-1)
	return s.fn(ctx, msg)
}

func (s *spy) count(delta int) (peak int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running += delta
	s.peak = max(s.peak, s.running)
	return s.peak
}

// Peak returns the most calls that have run at once.
func (s *spy) Peak() int { return s.count(0) }

func (s *spy) Messages() []*Message {
	return mapped(s.All(), func(c spiedCall) *Message { return c.msg })
}

func (s *spy) Values() []string { return valuesOf(s.Messages()) }

func (s *spy) Topics() []string {
	return mapped(s.Messages(), func(m *Message) string { return m.Topic })
}

// Times returns when the calls began, of the messages whose values contain word.
func (s *spy) Times(word string) (times []time.Duration) {
	for _, c := range s.All() {
		if strings.Contains(string(c.msg.Value), word) {
			times = append(times, c.at)
		}
	}
	return times
}

func seconds(counts ...float64) []time.Duration {
	return mapped(counts, func(n float64) time.Duration { return time.Duration(n * float64(time.Second)) })
}

// A mode is an ordering, with or without batches.
type mode struct {
	ordering Ordering
	batch    int // 0 for single messages
}

// inEachMode runs fn in a bubble for each mode.
func inEachMode(t *testing.T, fn func(t *testing.T, m mode)) {
	t.Parallel()
	for name, ordering := range map[string]Ordering{"by partition": ByPartition, "by key": ByKey, "unordered": Unordered} {
		for suffix, batch := range map[string]int{"singly": 0, "in batches": 4} {
			t.Run(name+" "+suffix, func(t *testing.T) {
				bubble(t, func(t *testing.T) { fn(t, mode{ordering, batch}) })
			})
		}
	}
}

// Topic returns a topic in mode m. A batch waits for nothing, and gives fn its messages in turn.
func (m mode) Topic(name string, fn HandlerFunc, opts ...TopicOption) *Topic {
	opts = append(opts, WithOrdering(m.ordering))
	if m.batch == 0 {
		return NewTopic(name, fn, opts...)
	}
	return NewBatchTopic(name, oneByOne(fn), append(opts, WithBatch(m.batch, 0))...)
}

func oneByOne(fn HandlerFunc) BatchHandlerFunc {
	return func(ctx context.Context, msgs []*Message) error {
		errs := BatchError{}
		for i, msg := range msgs {
			errs[i] = fn(ctx, msg)
		}
		return errs
	}
}

// A logBook keeps the lines of a JSON log.
type logBook struct{ journal[[]byte] }

// A logLine has the attributes that tests look at.
type logLine struct {
	Level, Msg, Topic, Error, Stack string
	Partition                       int32
	Offset                          int64
	Attempts, Suppressed            int
}

func (b *logBook) Write(line []byte) (int, error) {
	b.Add(bytes.Clone(line))
	return len(line), nil
}

func (b *logBook) String() string { return string(bytes.Join(b.All(), nil)) }

// Lines returns those that contain text.
func (b *logBook) Lines(text string) (lines []logLine) {
	for _, raw := range b.All() {
		var line logLine
		if bytes.Contains(raw, []byte(text)) && json.Unmarshal(raw, &line) == nil {
			lines = append(lines, line)
		}
	}
	return lines
}
