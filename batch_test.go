package shunt

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A batchSpy notes each batch as "[values]@time", and fails the first with err.
type batchSpy struct {
	journal[string]
	began time.Time
	takes time.Duration
	err   error
}

func (s *batchSpy) Topic(opts ...TopicOption) *Topic {
	s.began = time.Now()
	return NewBatchTopic("orders", func(_ context.Context, msgs []*Message) error {
		first := len(s.All()) == 0
		s.Add(fmt.Sprintf("%s@%s", valuesOf(msgs), time.Since(s.began)))
		if time.Sleep(s.takes); first {
			return s.err
		}
		return nil
	}, opts...)
}

func TestAFullBatchGoesAtOnceAndAPartialOneAfterTheWait(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var batches batchSpy
		k := newKafka(t).Start(batches.Topic(WithBatch(3, time.Second)))
		k.Produce("orders", "1", "2", "3", "4")
		synctest.Sleep(600 * ms)
		k.Produce("orders", "5")
		k.ProduceTo("orders", 1, "elsewhere")
		synctest.Sleep(time.Minute)
		require.Equal(t, []string{"[1 2 3]@0s", "[4 5]@1s", "[elsewhere]@1.6s"}, batches.All())
	})
}

func TestABatchIsAHundredOrWaits100msByDefault(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var batches batchSpy
		values := numbered(101, 1)
		newKafka(t).Start(batches.Topic()).Produce("orders", values...)
		synctest.Sleep(time.Minute)
		require.Equal(t, []string{fmt.Sprint(values[:100], "@0s"), "[k0:100]@100ms"}, batches.All())
	})
}

func TestABatchThatCannotGrowDoesNotWait(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var batches batchSpy
		newKafka(t).Start(batches.Topic(WithBatch(10, time.Hour), WithPrefetch(2))).Produce("orders", "1", "2", "3", "4")
		require.Equal(t, []string{"[1 2]@0s", "[3 4]@0s"}, batches.All())
	})
}

func TestABatchTakesOneSlot(t *testing.T) {
	bubble(t, func(t *testing.T) {
		batches := batchSpy{takes: time.Second}
		k := newKafka(t, WithWorkers(2)).Start(batches.Topic(WithBatch(2, time.Hour), WithOrdering(Unordered)))
		k.Produce("orders", "1", "2", "3", "4", "5", "6")
		synctest.Sleep(time.Minute)
		require.ElementsMatch(t, []string{"[1 2]@0s", "[3 4]@0s", "[5 6]@1s"}, batches.All())
	})
}

func TestByKeyNoKeyIsInTwoRunningBatches(t *testing.T) {
	bubble(t, func(t *testing.T) {
		batches := batchSpy{takes: time.Second}
		k := newKafka(t).Start(batches.Topic(WithBatch(2, time.Hour), WithOrdering(ByKey)))
		k.Produce("orders", "a:1", "a:2", "a:3", "b:4", "a:5", "c:6")
		synctest.Sleep(time.Minute)
		require.ElementsMatch(t, []string{"[a:1 a:2]@0s", "[b:4 c:6]@0s", "[a:3 a:5]@1s"}, batches.All())
	})
}

func TestSortingABatchInPlaceLosesNoMessage(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var failed journal[string]
		k := newKafka(t).Start(NewBatchTopic("orders", func(_ context.Context, msgs []*Message) error {
			slices.Reverse(msgs)
			return BatchError{0: errBoom}
		}, WithBatch(2, time.Hour), WithRetry(), WithOnFailure(func(_ context.Context, f Failure) {
			failed.Add(string(f.Message.Value))
			assert.ErrorContains(t, f.Err, "whose message the handler moved")
		})))
		k.Produce("orders", "a", "b")
		require.Equal(t, []string{"a", "b"}, failed.All())
	})
}

func TestABatchsResultSaysWhichMessagesRunAgain(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		err   error
		again string
	}{
		"named ones":         {BatchError{0: errBoom, 2: errDown}, "[a c]@1s"},
		"wrapped":            {fmt.Errorf("store: %w", BatchError{1: errBoom}), "[b]@1s"},
		"empty":              {BatchError{}, ""},
		"nil map":            {BatchError(nil), ""},
		"nil entry":          {BatchError{1: nil}, ""},
		"another error":      {errBoom, "[a b c]@1s"},
		"joined":             {errors.Join(BatchError{1: errBoom}, errDown), "[a b c]@1s"},
		"joined with nil":    {errors.Join(BatchError{1: errBoom}, nil), "[b]@1s"},
		"empty, joined":      {errors.Join(BatchError{}, nil), ""},
		"index past the end": {BatchError{3: errBoom}, "[a b c]@1s"},
		"negative index":     {BatchError{-1: errBoom}, "[a b c]@1s"},
		"permanent inside":   {BatchError{0: Permanent(errBoom), 1: errBoom}, "[b]@1s"},
		"permanent around":   {Permanent(BatchError{0: errBoom}), ""},
		"unavailable inside": {BatchError{2: Unavailable(errDown, 5*time.Second)}, "[c]@5s"},
		"unavailable around": {Unavailable(BatchError{1: errDown}, 5*time.Second), "[b]@5s"},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				batches := batchSpy{err: tc.err}
				k := newKafka(t).Start(batches.Topic(WithBatch(3, time.Hour), WithRetry(steady(1, time.Second))))
				k.Produce("orders", "a", "b", "c")
				synctest.Sleep(time.Minute)
				require.Equal(t, tc.again, strings.Join(batches.All()[1:], " "))
				require.EqualValues(t, 3, k.Marked("orders", 0))
			})
		})
	}
}

func TestEachFailedMessageOfABatchKeepsItsOwnError(t *testing.T) {
	bubble(t, func(t *testing.T) {
		batches := batchSpy{err: BatchError{0: errBoom, 2: errDown}}
		k := newKafka(t).Start(batches.Topic(WithBatch(3, time.Hour), WithRetry(), WithDLQ("dlq")))
		k.Produce("orders", "a", "b", "c")
		require.Equal(t, []string{"a: boom", "c: database is down"}, mapped(k.Records("dlq", 0), func(m *Message) string {
			return string(m.Value) + ": " + headersOf(m)["x-shunt-error"]
		}))
	})
}

func TestBatchErrorNamesItsFirstFailure(t *testing.T) {
	t.Parallel()
	require.EqualError(t, BatchError{0: nil, 7: errDown, 2: errBoom}, "2 of the batch's messages failed; at index 2: boom")
	require.EqualError(t, BatchError{}, "no message of the batch failed")
}

func TestABatchsUnavailableMessageWaitsApartUnlessTheOrderTiesIt(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		ordering          Ordering
		sameKey, otherKey []time.Duration
	}{
		"by partition": {ByPartition, seconds(0, 60, 120), seconds(0, 60, 120)},
		"by key":       {ByKey, seconds(0, 60, 120), seconds(0, 60, 61)},
		"unordered":    {Unordered, seconds(0, 60, 61), seconds(0, 60, 61)},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				calls := spyOn(func(_ context.Context, msg *Message) error {
					if msg.Offset == 0 {
						return Unavailable(errDown, time.Minute)
					}
					return errBoom
				})
				k := newKafka(t).Start(NewBatchTopic("orders", oneByOne(calls.Handle),
					WithBatch(3, time.Hour), WithOrdering(tc.ordering), WithRetry(steady(2, time.Second))))
				k.Produce("orders", "a:poison", "a:same", "b:other")
				synctest.Sleep(time.Hour)
				require.Equal(t, tc.sameKey, calls.Times("same"))
				require.Equal(t, tc.otherKey, calls.Times("other"))
			})
		})
	}
}
