package shunt

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

// parks is a Park step whose waits are all the same.
func parks(attempts int, wait time.Duration) RetryStep {
	return Park("parked", attempts, BackoffConfig{Initial: wait, Max: wait})
}

// A ward fails the messages of the keys that are sick, and notes those that succeed.
type ward struct {
	*spy
	mu      sync.Mutex
	sick    map[string]error // by key or value
	handled []string
}

func newWard(sick ...string) *ward {
	w := &ward{sick: map[string]error{}}
	for _, word := range sick {
		w.sick[word] = errBoom
	}
	w.spy = spyOn(func(_ context.Context, msg *Message) error {
		w.mu.Lock()
		defer w.mu.Unlock()
		err := w.sick[string(msg.Value)]
		if err == nil {
			err = w.sick[string(msg.Key)]
		}
		if err == nil {
			w.handled = append(w.handled, string(msg.Value))
		}
		return err
	})
	return w
}

// Set decides the result for a key or a value.
func (w *ward) Set(word string, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sick[word] = err
}

// Handled returns the values with a prefix that have succeeded.
func (w *ward) Handled(prefix string) []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return withPrefix(w.handled, prefix)
}

func withPrefix(values []string, prefix string) []string {
	return slices.DeleteFunc(slices.Clone(values), func(v string) bool { return !strings.HasPrefix(v, prefix) })
}

// inOrder is oneByOne for a handler that keeps each key's order.
func inOrder(fn HandlerFunc) BatchHandlerFunc {
	return func(ctx context.Context, msgs []*Message) error {
		errs, behind := BatchError{}, map[string]error{}
		for i, msg := range msgs {
			if errs[i] = behind[string(msg.Key)]; errs[i] == nil || msg.Key == nil {
				errs[i] = fn(ctx, msg)
			}
			behind[string(msg.Key)] = errs[i]
		}
		return errs
	}
}

// inEachOrder is inEachMode for those that keep a key's order. It gives fn a function that makes the topic "orders".
func inEachOrder(t *testing.T, fn func(t *testing.T, orders func(HandlerFunc, ...RetryStep) *Topic)) {
	t.Parallel()
	for name, m := range map[string]mode{"by partition": {ByPartition, 0}, "by key": {ByKey, 0}, "batches by partition": {ByPartition, 4}, "batches by key": {ByKey, 4}} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				fn(t, func(handler HandlerFunc, steps ...RetryStep) *Topic {
					opts := []TopicOption{WithOrdering(m.ordering), WithRetry(steps...), WithDLQ("dlq")}
					if m.batch == 0 {
						return NewTopic("orders", handler, opts...)
					}
					return NewBatchTopic("orders", inOrder(handler), append(opts, WithBatch(m.batch, 0))...)
				})
			})
		})
	}
}

func TestAParkedKeyKeepsItsOrderWhileOthersFlow(t *testing.T) {
	inEachOrder(t, func(t *testing.T, orders func(HandlerFunc, ...RetryStep) *Topic) {
		w, values := newWard("k0"), numbered(60, 3)
		k := newKafka(t).Start(orders(w.Handle, steady(1, time.Second), parks(5, time.Minute)))
		k.Produce("orders", values...)
		synctest.Sleep(30 * time.Second)

		require.Len(t, w.Handled(""), 40)
		require.Equal(t, int64(60), k.Marked("orders", 0))
		require.Equal(t, PartitionStatus{Parked: 20, ParkedKeys: 1}, k.PartitionStatus("orders", 0))

		w.Set("k0", nil)
		synctest.Sleep(time.Minute)
		require.Equal(t, withPrefix(values, "k0"), w.Handled("k0"))
		require.Equal(t, seconds(0, 1, 61), w.Times("k0:0"))
		require.Equal(t, seconds(61), w.Times("k0:57"))
		require.Equal(t, PartitionStatus{}, k.PartitionStatus("orders", 0))
		require.Zero(t, k.Compact("parked"))
	})
}

func TestAKeyThatStaysSickGivesUpOneMessagePerChain(t *testing.T) {
	inEachOrder(t, func(t *testing.T, orders func(HandlerFunc, ...RetryStep) *Topic) {
		w := newWard("a")
		k := newKafka(t).Start(orders(w.Handle, steady(1, time.Second), parks(2, time.Minute)))
		k.Produce("orders", "a:1", "a:2", "a:3")
		synctest.Sleep(time.Hour)

		require.Equal(t, seconds(0, 1, 61, 121), w.Times("a:1"))
		require.Equal(t, seconds(121, 122, 182, 242), w.Times("a:2"))
		require.Equal(t, []string{"a:1", "a:2", "a:3"}, k.Values("dlq"))
		for i, dead := range k.Records("dlq", 0) {
			h := headersOf(dead)
			require.Equal(t, []string{"orders", fmt.Sprint(i), "4", "boom"},
				[]string{h["x-shunt-original-topic"], h["x-shunt-original-offset"], h["x-shunt-attempts"], h["x-shunt-error"]})
		}
		require.Zero(t, k.Compact("parked"))
	})
}

func TestAPermanentFailureInABatchTakesNoLaterMessageWithIt(t *testing.T) {
	inEachOrder(t, func(t *testing.T, orders func(HandlerFunc, ...RetryStep) *Topic) {
		w := newWard("a:3")
		w.Set("a:1", Permanent(errBoom))
		w.Set("a:4", Permanent(errBoom))
		k := newKafka(t).Start(orders(w.Handle, parks(2, time.Minute)))
		k.Produce("orders", "a:1", "a:2", "a:3", "a:4", "a:5")
		w.Set("a:3", nil)
		synctest.Sleep(time.Hour)
		require.Equal(t, []string{"a:2", "a:3", "a:5"}, w.Handled(""))
		require.Equal(t, []string{"a:1", "a:4"}, k.Values("dlq"))
	})
}

func TestAMessageWithNoOrderParksAlone(t *testing.T) {
	inEachMode(t, func(t *testing.T, m mode) {
		values := []string{"sick", "fine", "sick too"}
		if m.ordering == Unordered {
			values = []string{"a:sick", "a:fine", "a:sick too"}
		}
		calls := spyOn(during(time.Second, when("sick", fails)))
		k := newKafka(t).Start(m.Topic("orders", calls.Handle, WithRetry(parks(Forever, time.Minute))))
		k.Produce("orders", values...)
		require.Equal(t, PartitionStatus{Parked: 2, ParkedKeys: 2}, k.PartitionStatus("orders", 0))

		k.Rebalance(func() { k.Reset("orders", 0, 2, false) })
		synctest.Sleep(time.Hour)
		require.Equal(t, seconds(0), calls.Times("fine"))
		require.Equal(t, seconds(0, 60), calls.Times("sick too"), "a second delivery finds it parked")
	})
}

func TestAParkedMessageReachesItsHandlerAsItWas(t *testing.T) {
	bubble(t, func(t *testing.T) {
		w, began := newWard(""), time.Now()
		var failures journal[Failure]
		k := newKafka(t).Start(NewTopic("orders", w.Handle, WithDLQ("dlq"), WithRetry(steady(1, time.Second), parks(3, time.Minute)),
			WithOnFailure(func(_ context.Context, f Failure) { failures.Add(f) })))
		headers := []Header{{"h", nil}, {"h", []byte{}}, {"", []byte("\xff")}, {"x-shunt-attempts", []byte("99")}}
		sent := []Message{
			{Topic: "orders", Partition: 2, Offset: 7, Key: []byte{}, Value: []byte("first"), Headers: headers, Timestamp: time.UnixMilli(1234)},
			{Topic: "orders", Partition: 2, Offset: 9, Key: []byte{}, Timestamp: time.UnixMilli(-5)},
			{Topic: "orders", Partition: 2, Offset: 10, Key: []byte{}, Value: []byte{}, Timestamp: time.UnixMilli(0)},
		}
		k.Append(sent...)
		synctest.Sleep(90 * time.Second)
		k.Rebalance()
		w.Set("", nil)
		synctest.Sleep(time.Hour)

		sent[0].Retry = &RetryMeta{
			OriginalTopic: "orders", OriginalPartition: 2, OriginalOffset: 7, OriginalTimestamp: sent[0].Timestamp,
			Attempts: 3, Step: 1, StepAttempt: 2, LastError: "boom", NotBefore: time.Unix(0, began.Add(121*time.Second).UnixNano()),
		}
		require.Equal(t, sent, mapped(w.Messages()[3:], func(m *Message) Message { return *m }))
		f := failures.All()[1]
		require.Equal(t, Failure{Message: f.Message, Err: errBoom, Attempts: 2, Next: NextPark, Wait: time.Minute, Topic: "parked"}, f)
	})
}

func TestARestartResetsNoAttemptAndNoTimer(t *testing.T) {
	t.Parallel()
	for name, size := range map[string]int{"small": 1, "large": 100_000} {
		t.Run(name, func(t *testing.T) {
			inEachOrder(t, func(t *testing.T, orders func(HandlerFunc, ...RetryStep) *Topic) {
				w := newWard("a")
				k := newKafka(t).Start(orders(w.Handle, steady(2, 10*time.Second), Park("parked", 3, BackoffConfig{Initial: time.Minute, Max: time.Hour})))
				k.Produce("orders", "a:1"+strings.Repeat(" ", size), "a:2")
				synctest.Sleep(21 * time.Second)
				for i := range 140 {
					synctest.Sleep(7 * time.Second)
					if i%8 == 0 {
						k.Die()
						k.Revive()
					} else {
						k.Rebalance(func() { k.Compact("parked") })
					}
				}
				require.Equal(t, seconds(0, 10, 20, 80, 200, 440), w.Times("a:1"))
				require.Equal(t, seconds(440, 450, 460, 520, 640, 880), w.Times("a:2"))
				require.Len(t, k.Values("dlq"), 2)
				require.Zero(t, k.Compact("parked"))
				copies := slices.DeleteFunc(slices.Clone(k.Records("parked", 0)), func(m *Message) bool { return len(m.Value) < 100_000 })
				require.LessOrEqual(t, len(copies), 1, "a failure does not write a large message again")
			})
		})
	}
}

func TestAShorterMaxEndsABackoffButNotARetryAfter(t *testing.T) {
	inEachOrder(t, func(t *testing.T, orders func(HandlerFunc, ...RetryStep) *Topic) {
		w := newWard("a")
		w.Set("b", RetryAfter(errBoom, 5*time.Hour))
		k := newKafka(t).Start(orders(w.Handle, steady(1, ms), parks(9, time.Hour)))
		k.Produce("orders", "b:1", "a:1")
		synctest.Sleep(time.Minute)
		k.Rebalance(func() { k.Redeploy(orders(w.Handle, parks(1, 2*time.Minute))) })
		w.Set("b", nil)
		synctest.Sleep(24 * time.Hour)
		require.Equal(t, seconds(0, 0.001, 120.001), w.Times("a:1"))
		require.Equal(t, seconds(0, 5*3600), w.Times("b:1"))
		require.Equal(t, []string{"a:1"}, k.Values("dlq"))
	})
}

func TestOnlyARetryAfterOfOverASecondParks(t *testing.T) {
	inEachOrder(t, func(t *testing.T, orders func(HandlerFunc, ...RetryStep) *Topic) {
		w := newWard()
		w.Set("a", RetryAfter(errBoom, time.Second))
		k := newKafka(t).Start(orders(w.Handle, steady(1, time.Minute), parks(1, time.Hour)))
		k.Produce("orders", "a:1")
		require.Equal(t, PartitionStatus{Lag: 1, Waiting: 1, Held: HoldBackoff, Error: "boom"}, k.PartitionStatus("orders", 0))
		w.Set("a", RetryAfter(errBoom, 2*time.Second))
		synctest.Sleep(6 * time.Second)
		require.Equal(t, PartitionStatus{Parked: 1, ParkedKeys: 1}, k.PartitionStatus("orders", 0))
		w.Set("a", errBoom)
		synctest.Sleep(2 * time.Hour)
		require.Equal(t, seconds(0, 1, 3, 5, 7, 67, 3667), w.Times(""), "its whole chain is still before it")
	})
}

func TestParkedMessagesComeDueInAnyOrder(t *testing.T) {
	bubble(t, func(t *testing.T) {
		calls := spyOn(during(time.Second, func(_ context.Context, msg *Message) error {
			return RetryAfter(errBoom, time.Duration(1000-msg.Offset)*time.Minute)
		}))
		k := newKafka(t, WithBufferLimit(1)).Start(NewTopic("orders", calls.Handle, WithRetry(parks(Forever, time.Hour))))
		k.Produce("orders", numbered(1000, 1000)...)
		synctest.Sleep(24 * time.Hour)
		require.Len(t, calls.All(), 2000)
		for _, c := range calls.All()[1000:] {
			require.Equal(t, time.Duration(1000-c.msg.Offset)*time.Minute, c.at)
		}
	})
}

func TestAKeyCatchesUpInFullBatchesWithoutTheirWait(t *testing.T) {
	t.Parallel()
	for _, limit := range []int64{1 << 20, 1 << 30} {
		t.Run(fmt.Sprint(limit), func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				var sizes journal[int]
				handler := inOrder(during(time.Second, fails))
				k := newKafka(t, WithBufferLimit(limit)).Start(NewBatchTopic("orders", func(ctx context.Context, msgs []*Message) error {
					sizes.Add(len(msgs))
					return handler(ctx, msgs)
				}, WithBatch(100, time.Hour), WithRetry(parks(Forever, time.Minute))))
				k.Produce("orders", numbered(2050, 1)...)
				synctest.Sleep(time.Minute)
				require.Equal(t, append(slices.Repeat([]int{100}, 21), 50), sizes.All())
			})
		})
	}
}

func TestByPartitionMakesOneCallAtATimeWithParkedMessagesToo(t *testing.T) {
	bubble(t, func(t *testing.T) {
		w := newWard("k0", "k1")
		calls := spyOn(func(ctx context.Context, msg *Message) error {
			time.Sleep(10 * ms)
			return w.Handle(ctx, msg)
		})
		k := newKafka(t).Start(NewTopic("orders", calls.Handle, WithRetry(steady(1, time.Minute), parks(Forever, time.Hour))))
		k.Produce("orders", numbered(30, 3)...)
		synctest.Sleep(time.Hour)
		w.Set("k0", nil)
		w.Set("k1", nil)
		w.Set("k0:3", errBoom)
		synctest.Sleep(61 * time.Second)
		k.Produce("orders", "other:1")
		require.Empty(t, w.Handled("other"), "an inline step holds the partition")
		synctest.Sleep(time.Minute)
		require.Len(t, w.Handled("other"), 1)
		require.Equal(t, 1, calls.Peak())
	})
}

func TestAHealthyKeyLeavesUnderSteadyTraffic(t *testing.T) {
	inEachOrder(t, func(t *testing.T, orders func(HandlerFunc, ...RetryStep) *Topic) {
		w := newWard("k0")
		k := newKafka(t).Start(orders(func(ctx context.Context, msg *Message) error {
			time.Sleep(8 * ms)
			return w.Handle(ctx, msg)
		}, parks(Forever, time.Second)))
		k.SetLatency(50 * ms)
		values := numbered(1000, 1)
		var written int
		for i, value := range values {
			k.Produce("orders", value)
			w.Set("k0", nil)
			if synctest.Sleep(10 * ms); i == 0 {
				w.Set("k0", errBoom)
				k.Produce("orders", "k0:sick")
				synctest.Sleep(10 * ms)
			} else if i == 900 {
				written = len(k.Records("parked", 0))
			}
		}
		synctest.Sleep(time.Second)
		require.Equal(t, slices.Insert(values, 1, "k0:sick"), w.Handled(""))
		require.Greater(t, written, 100)
		require.Len(t, k.Records("parked", 0), written, "it has left")
	})
}

func TestParkedMessagesOutliveAResetAndTheirTopic(t *testing.T) {
	inEachOrder(t, func(t *testing.T, orders func(HandlerFunc, ...RetryStep) *Topic) {
		w := newWard("a")
		k := newKafka(t).Start(orders(w.Handle, parks(Forever, time.Minute)))
		k.ProduceTo("orders", 2, "a:1", "b:1", "a:2", "a:3")
		k.Rebalance(func() { k.Sized("parked", 5).Reset("orders", 2, 0, false) })
		require.Equal(t, PartitionStatus{Parked: 3, ParkedKeys: 1}, k.PartitionStatus("orders", 2), "what comes again is parked once")

		k.Rebalance(func() { k.Reset("orders", 2, 0, true) })
		k.ProduceTo("orders", 2, "a:new 1", "a:new 2")
		w.Set("a", nil)
		synctest.Sleep(time.Hour)
		require.Equal(t, []string{"a:1", "a:2", "a:3", "a:new 1", "a:new 2"}, w.Handled("a"))
	})
}

func TestACommitPassesNoMessageThatAParkedOneCouldOverwrite(t *testing.T) {
	inEachOrder(t, func(t *testing.T, orders func(HandlerFunc, ...RetryStep) *Topic) {
		w := newWard("a")
		k := newKafka(t).Start(orders(w.Handle, parks(Forever, time.Minute)))
		k.Produce("orders", "a:old")
		k.Refuse(func(*Message) error { return errDown })
		w.Set("a", nil)
		synctest.Sleep(time.Minute)
		k.Produce("orders", "a:new")
		require.Equal(t, []string{"a:old", "a:new"}, w.Handled(""))
		require.Equal(t, int64(1), k.Marked("orders", 0))
		require.Equal(t, HoldPublishFailing, k.PartitionStatus("orders", 0).Held)

		k.Die()
		k.Revive(func() { k.Refuse(nil) })
		synctest.Sleep(time.Minute)
		require.Equal(t, []string{"a:old", "a:new", "a:old", "a:new"}, w.Handled(""))
	})
}

func TestAMessageThatTheParkingTopicRefusesWaitsInPlace(t *testing.T) {
	t.Parallel()
	for name, refusal := range map[string]error{"for its size": errTooLarge, "for another reason": errDown} {
		t.Run(name, func(t *testing.T) {
			inEachOrder(t, func(t *testing.T, orders func(HandlerFunc, ...RetryStep) *Topic) {
				w := newWard("a")
				k := newKafka(t).Start(orders(w.Handle, parks(Forever, time.Minute)))
				k.Refuse(func(msg *Message) error {
					return map[bool]error{true: refusal}[bytes.Contains(msg.Value, []byte("huge"))]
				})
				k.Produce("orders", "a:huge", "a:2", "b:1")
				synctest.Sleep(90 * time.Second)
				status := k.PartitionStatus("orders", 0)
				require.Equal(t, []string{"b:1"}, w.Handled(""))
				require.Zero(t, k.Marked("orders", 0))
				require.Zero(t, k.Compact("parked"), "nothing is stored behind it")
				require.Equal(t, HoldPublishFailing, status.Held)
				require.Contains(t, status.Error, refusal.Error())

				w.Set("a", nil)
				synctest.Sleep(time.Minute)
				require.Equal(t, seconds(0, 60, 120), w.Times("huge"))
				require.Equal(t, []string{"a:huge", "a:2"}, w.Handled("a"))
				require.Equal(t, int64(3), k.Marked("orders", 0))
				require.Equal(t, PartitionStatus{}, k.PartitionStatus("orders", 0))
			})
		})
	}
}

func TestAParkedMessageThatCannotBeDeadLetteredStaysParked(t *testing.T) {
	t.Parallel()
	for name, refusal := range map[string]error{"too large": errTooLarge, "down": errDown} {
		t.Run(name, func(t *testing.T) {
			inEachOrder(t, func(t *testing.T, orders func(HandlerFunc, ...RetryStep) *Topic) {
				w := newWard("a:1")
				k := newKafka(t).Start(orders(w.Handle, parks(1, time.Second)))
				k.Refuse(func(msg *Message) error { return map[string]error{"dlq": refusal}[msg.Topic] })
				k.Produce("orders", "a:1", "a:2")
				for range 2 {
					synctest.Sleep(5 * time.Minute)
					status := k.PartitionStatus("orders", 0)
					require.Equal(t, PartitionStatus{Parked: 1, ParkedKeys: 1, Held: HoldPublishFailing, Error: status.Error}, status)
					k.Die()
					k.Revive()
				}
				synctest.Sleep(time.Second) // for the dead process's publish to give up
				k.Refuse(nil)
				synctest.Sleep(time.Minute)
				require.Equal(t, []string{"a:1", "a:1", "a:2"}, w.Values())
				require.Equal(t, []string{"a:1"}, k.Values("dlq"))
				require.Equal(t, "2", headersOf(k.Records("dlq", 0)[0])["x-shunt-attempts"])
				require.Equal(t, PartitionStatus{}, k.PartitionStatus("orders", 0))
			})
		})
	}
}

func TestAParkedMessageIsNeverDropped(t *testing.T) {
	bubble(t, func(t *testing.T) {
		w := newWard("a:1")
		k := newKafka(t).Start(NewTopic("orders", w.Handle, WithRetry(parks(Forever, time.Minute))))
		k.Produce("orders", "a:1", "a:2")
		w.Set("a:1", Permanent(errBoom))
		synctest.Sleep(time.Hour)
		k.Rebalance()
		require.Equal(t, PartitionStatus{Parked: 1, ParkedKeys: 1}, k.PartitionStatus("orders", 0))
		require.Len(t, k.Log.Lines("cannot be dead-lettered"), 1)

		k.Rebalance(func() {
			k.Redeploy(NewTopic("orders", w.Handle, WithRetry(parks(Forever, time.Minute)), WithDLQ("dlq")))
		})
		require.Equal(t, []string{"a:1", "a:1", "a:2"}, w.Values())
		require.Equal(t, []string{"a:1"}, k.Values("dlq"))
		require.Zero(t, k.Compact("parked"))
	})
}

func TestWhatHasSettledDoesNotSlowAStart(t *testing.T) {
	bubble(t, func(t *testing.T) {
		calls := spyOn(func(_ context.Context, msg *Message) error {
			if msg.Partition == 0 && string(msg.Key) == "stuck" || msg.Retry == nil {
				return errBoom
			}
			return nil
		})
		k := newKafka(t).Start(NewTopic("orders", calls.Handle, WithOrdering(ByKey), WithRetry(parks(Forever, time.Minute))))
		k.Produce("orders", "stuck:1", "stuck:2")
		k.Produce("orders", numbered(20_000, 20_000)...)
		synctest.Sleep(90 * time.Second)

		k.Rebalance(func() { k.ReadBack.Store(0) })
		require.Less(t, k.ReadBack.Load(), int64(10_000))
		require.Equal(t, PartitionStatus{Parked: 2, ParkedKeys: 1}, k.PartitionStatus("orders", 0))
		require.Equal(t, 2, k.Compact("parked"))
	})
}

func TestAPauseAndAnOutageHoldParkedMessagesAtNoCost(t *testing.T) {
	inEachOrder(t, func(t *testing.T, orders func(HandlerFunc, ...RetryStep) *Topic) {
		w := newWard("a")
		k := newKafka(t).Start(orders(w.Handle, parks(1, time.Minute)))
		k.Produce("orders", "a:1", "a:2")
		require.NoError(t, k.Pause("orders"))
		synctest.Sleep(time.Hour)
		w.Set("a", Unavailable(errDown, time.Minute))
		require.NoError(t, k.Resume("orders"))
		synctest.Sleep(90 * time.Second)
		require.Equal(t, HoldUnavailable, k.PartitionStatus("orders", 0).Held)
		w.Set("a", nil)
		synctest.Sleep(time.Minute)
		require.Equal(t, seconds(0, 3600, 3660, 3720), w.Times("a:1"))
		require.Equal(t, []string{"a:1", "a:2"}, w.Handled(""))
	})
}

func TestAParkedCallHasItsTimeoutAndItsDrain(t *testing.T) {
	bubble(t, func(t *testing.T) {
		calls := spyOn(func(ctx context.Context, msg *Message) error {
			if msg.Offset == 0 && (msg.Retry == nil || msg.Retry.Attempts < 2) {
				return hangs(ctx, msg)
			}
			return takes(3*time.Second)(ctx, msg)
		})
		k := newKafka(t, WithDrainTimeout(time.Minute)).Start(NewTopic("orders", calls.Handle, WithHandlerTimeout(5*time.Second), WithRetry(parks(Forever, 10*time.Second))))
		k.SetLatency(100 * ms)
		k.Produce("orders", "a:1", "a:2")
		synctest.Sleep(31 * time.Second)
		require.Equal(t, PartitionStatus{Running: 1, Parked: 2, ParkedKeys: 1}, k.PartitionStatus("orders", 0))
		k.Rebalance()
		synctest.Sleep(time.Minute)
		require.Equal(t, []string{"a:1", "a:1", "a:1", "a:2"}, calls.Values(), "the drain lets the third call end, and repeats nothing")
	})
}

func TestRegisterSaysWhichRuleOfParkAChainBreaks(t *testing.T) {
	t.Parallel()
	topic := func(name, dlq string, steps ...RetryStep) *Topic {
		if dlq == "" {
			return NewTopic(name, succeeds, WithRetry(steps...))
		}
		return NewTopic(name, succeeds, WithRetry(steps...), WithDLQ(dlq))
	}
	step := parks(3, time.Second)
	for _, tc := range []struct {
		want   string
		topics []*Topic
	}{
		{"must be the last step", []*Topic{topic("a", "dlq", step, InProcess(1))}},
		{"must be the last step", []*Topic{topic("a", "dlq", step, step)}},
		{"both Park and RetryTopic", []*Topic{topic("a", "dlq", RetryTopic("r", 0, 1), step)}},
		{"needs WithDLQ", []*Topic{topic("a", "", step)}},
		{"name is empty", []*Topic{topic("a", "dlq", Park("", 1, BackoffConfig{}))}},
		{"attempts is 0", []*Topic{topic("a", "dlq", parks(0, time.Second))}},
		{"Multiplier", []*Topic{topic("a", "dlq", Park("p", 1, BackoffConfig{Multiplier: 0.5}))}},
		{"a topic of its own", []*Topic{topic("parked", "dlq", step)}},
		{"a topic of its own", []*Topic{topic("a", "parked", step)}},
		{"a topic of its own", []*Topic{topic("a", "dlq", step), topic("parked", "")}},
		{"a topic of its own", []*Topic{topic("b", "", RetryTopic("parked", 0, 1)), topic("a", "dlq", step)}},
		{"<nil>", []*Topic{topic("a", "dlq", step), topic("b", "", parks(Forever, time.Second))}},
	} {
		router, err := New([]string{"kafka.invalid"}, "g")
		require.NoError(t, err)
		func() {
			defer func() { require.Contains(t, fmt.Sprint(recover()), tc.want) }()
			router.Register(tc.topics...)
		}()
	}
}

func TestAHandlerThatOverwritesAParkedMessageDamagesNothing(t *testing.T) {
	bubble(t, func(t *testing.T) {
		k := newKafka(t).Start(NewTopic("orders", func(_ context.Context, msg *Message) error {
			if msg.Retry != nil {
				clear(msg.Value)
			}
			return errBoom
		}, WithRetry(parks(Forever, time.Minute))))
		k.Produce("orders", "a:1")
		synctest.Sleep(90 * time.Second)
		k.Rebalance()
		require.Equal(t, PartitionStatus{Parked: 1, ParkedKeys: 1}, k.PartitionStatus("orders", 0))
	})
}

func TestWhatACrashLeftBeforeParkWasRemovedDoesNotRunOnceItIsBack(t *testing.T) {
	inEachOrder(t, func(t *testing.T, orders func(HandlerFunc, ...RetryStep) *Topic) {
		w := newWard("a")
		parking := orders(w.Handle, parks(Forever, time.Minute))
		k := newKafka(t).Start(parking)
		k.Produce("orders", "a:old")
		k.Die()
		w.Set("a", nil)
		k.Revive(func() { k.Redeploy(orders(w.Handle)) })
		k.Produce("orders", "a:new")

		k.Rebalance(func() { k.Redeploy(parking) })
		w.Set("b", errBoom)
		k.Produce("orders", "b:1")
		k.Rebalance()
		w.Set("b", nil)
		synctest.Sleep(time.Hour)
		require.Equal(t, []string{"a:old", "a:new", "b:1"}, w.Handled(""))
		require.Zero(t, k.Compact("parked"))
	})
}
