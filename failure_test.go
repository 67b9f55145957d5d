package shunt

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

type failureJournal struct{ journal[Failure] }

func (j *failureJournal) Option() TopicOption {
	return WithOnFailure(func(_ context.Context, f Failure) { j.Add(f) })
}

// deaf returns err after d, whatever its context says.
func deaf(d time.Duration, err error) HandlerFunc {
	return func(context.Context, *Message) error {
		time.Sleep(d)
		return err
	}
}

func TestPermanentAndUnavailableKeepTheirCause(t *testing.T) {
	t.Parallel()
	require.NoError(t, Permanent(nil))
	require.NoError(t, Unavailable(nil, time.Second))
	for _, err := range []error{Permanent(errBoom), Unavailable(errBoom, time.Second)} {
		require.ErrorIs(t, err, errBoom)
		require.EqualError(t, err, "boom")
	}
}

func TestPermanentSkipsTheRestOfTheChain(t *testing.T) {
	inEachMode(t, func(t *testing.T, m mode) {
		for _, err := range []error{Permanent(errBoom), fmt.Errorf("charge: %w", Permanent(errBoom)), errors.Join(errDown, Permanent(errBoom))} {
			calls := spyOn(returns(err))
			k := newKafka(t).Start(
				m.Topic("orders", calls.Handle, WithDLQ("dlq"), WithRetry(InProcess(3), RetryTopic("retry", time.Second, 3))),
				m.Topic("refunds", calls.Handle))
			for _, topic := range []string{"orders", "retry", "refunds"} {
				k.Produce(topic, topic)
			}
			synctest.Sleep(time.Hour)
			require.Len(t, calls.All(), 3)
			require.Equal(t, []string{"orders", "retry"}, k.Values("dlq"))
			require.Equal(t, []int64{0}, k.Drops("refunds", 0))
		}
	})
}

func TestATimeoutIsAnOrdinaryFailureAndEachAttemptGetsItsOwn(t *testing.T) {
	inEachMode(t, func(t *testing.T, m mode) {
		calls := spyOn(hangs)
		k := newKafka(t).Start(m.Topic("orders", calls.Handle, WithHandlerTimeout(5*time.Second), WithRetry(steady(2, time.Second)), WithDLQ("dlq")))
		k.Produce("orders", "order")
		synctest.Sleep(time.Minute)
		require.Equal(t, seconds(0, 6, 12), calls.Times(""))
		require.Subset(t, k.Records("dlq", 0)[0].Headers, headerList("x-shunt-attempts", "3", "x-shunt-error", "context deadline exceeded"))
		require.Empty(t, k.Log.Lines("stuck"))
	})
}

func TestThereIsNoTimeoutByDefault(t *testing.T) {
	bubble(t, func(t *testing.T) {
		k := newKafka(t).Start(NewTopic("orders", takes(1000*time.Hour), WithRetry()))
		k.Produce("orders", "order")
		synctest.Sleep(1000 * time.Hour)
		require.EqualValues(t, 1, k.Marked("orders", 0))
		require.Empty(t, k.Drops("orders", 0))
	})
}

func TestAStuckHandlerKeepsItsSlotAndItsPlaceAndIsReported(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		workers   int
		partition int32
	}{"slot": {1, 1}, "place": {10, 0}} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				calls := spyOn(when("stuck", deaf(time.Minute, nil)))
				k := newKafka(t, WithWorkers(tc.workers)).Start(NewTopic("orders", calls.Handle, WithHandlerTimeout(time.Second)))
				k.Produce("orders", "stuck")
				k.ProduceTo("orders", tc.partition, "next")
				synctest.Sleep(30 * time.Second)
				require.Equal(t, HoldStuck, k.PartitionStatus("orders", 0).Held)
				require.Len(t, k.Log.Lines("stuck"), 1)

				synctest.Sleep(time.Minute)
				require.Empty(t, k.PartitionStatus("orders", 0).Held)
				require.Len(t, calls.Times("stuck"), 1, "a late success counts")
				require.Equal(t, seconds(60), calls.Times("next"))
			})
		})
	}
}

func TestOnFailureHearsOfEveryFailedAttemptAndWhatFollows(t *testing.T) {
	inEachMode(t, func(t *testing.T, m mode) {
		var failures failureJournal
		down, first := Unavailable(errDown, 3*time.Second), true
		handler := func(context.Context, *Message) error {
			if first {
				first = false
				return down
			}
			return errBoom
		}
		k := newKafka(t).Start(
			m.Topic("orders", handler, failures.Option(), WithDLQ("dlq"), WithRetry(steady(1, time.Second), RetryTopic("retry", time.Minute, 1))),
			m.Topic("refunds", when("bad", fails), failures.Option(), WithRetry()))
		k.Produce("orders", "order")
		synctest.Sleep(time.Hour)
		k.Produce("refunds", "good", "bad")

		got := failures.All()
		require.Equal(t, []string{"order", "order", "order", "order", "bad"}, valuesOf(mapped(got, func(f Failure) *Message { return f.Message })))
		require.Equal(t, []Failure{
			{Err: down, Attempts: 0, Next: NextUnavailable, Wait: 3 * time.Second},
			{Err: errBoom, Attempts: 1, Next: NextInProcess, Wait: time.Second},
			{Err: errBoom, Attempts: 2, Next: NextRetryTopic, Wait: time.Minute, Topic: "retry"},
			{Err: errBoom, Attempts: 3, Next: NextDLQ, Topic: "dlq"},
			{Err: errBoom, Attempts: 1, Next: NextDrop},
		}, mapped(got, func(f Failure) Failure { f.Message = nil; return f }))
	})
}

func TestAFailureHookThatCrashesHarmsNoMessage(t *testing.T) {
	inEachMode(t, func(t *testing.T, m mode) {
		hook := func(_ context.Context, f Failure) {
			if f.Message.Value = nil; f.Next == NextDLQ {
				runtime.Goexit()
			}
			panic("hook")
		}
		k := newKafka(t).Start(m.Topic("orders", fails, WithOnFailure(hook), WithRetry(steady(1, time.Second)), WithDLQ("dlq")))
		k.Produce("orders", "order")
		synctest.Sleep(time.Minute)
		require.Equal(t, []string{"order"}, k.Values("dlq"))
		require.Subset(t, k.Records("dlq", 0)[0].Headers, headerList("x-shunt-attempts", "2", "x-shunt-error", "boom"))
		require.Len(t, k.Log.Lines(`"stack"`), 1)
	})
}
