package shunt

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestWorkersBoundCallsAcrossTheRouter(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		opts []RouterOption
		want int
	}{"default": {nil, 10}, "three": {[]RouterOption{WithWorkers(3)}, 3}} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				calls := spyOn(takes(time.Second))
				k := newKafka(t, tc.opts...).Start(
					NewTopic("orders", calls.Handle, WithOrdering(Unordered)), NewTopic("refunds", calls.Handle, WithOrdering(ByKey)))
				k.Produce("orders", numbered(30, 30)...)
				k.Produce("refunds", numbered(30, 30)...)
				synctest.Sleep(time.Minute)
				require.Equal(t, tc.want, calls.Peak())
				require.Equal(t, time.Duration(60/tc.want-1)*time.Second, calls.Times("")[59], "no slot stays idle")
			})
		})
	}
}

func TestTopicWorkersBoundATopicWithItsRetryTopics(t *testing.T) {
	inEachMode(t, func(t *testing.T, m mode) {
		capped, other := spyOn(takes(time.Second)), spyOn(succeeds)
		k := newKafka(t, WithWorkers(3)).Sized("retry", fakePartitions).Start(
			m.Topic("orders", capped.Handle, WithTopicWorkers(2), WithRetry(RetryTopic("retry", 0, 1))), m.Topic("refunds", other.Handle))
		for partition := range int32(fakePartitions) {
			k.ProduceTo("orders", partition, numbered(5, 5)...)
			k.ProduceTo("retry", partition, numbered(5, 5)...)
		}
		k.Produce("refunds", "refund")
		require.Len(t, other.All(), 1, "messages queued for their topic's cap hold no slot")
		synctest.Sleep(time.Minute)
		require.Len(t, capped.All(), 30)
		require.Equal(t, 2, capped.Peak())
	})
}

func TestOnlyARunningHandlerHoldsASlot(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		step    RetryStep
		latency time.Duration
	}{
		"not a backoff": {steady(1, time.Minute), 0},
		"not a delay":   {RetryTopic("retry", time.Minute, 1), 0},
		"not a publish": {RetryTopic("retry", 0, 1), time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			inEachMode(t, func(t *testing.T, m mode) {
				k := newKafka(t, WithWorkers(1)).Start(m.Topic("orders", when("bad", fails), WithRetry(tc.step), WithTopicWorkers(1)))
				k.SetLatency(tc.latency)
				k.Produce("orders", "bad")
				k.ProduceTo("orders", 1, "good")
				require.EqualValues(t, 1, k.Marked("orders", 1))
			})
		})
	}
}

func TestASlowBacklogDelaysNoOtherTopicWhileSlotsAreFree(t *testing.T) {
	bubble(t, func(t *testing.T) {
		k := newKafka(t, WithWorkers(2)).Start(NewTopic("orders", takes(time.Second)), NewTopic("refunds", succeeds))
		k.Produce("orders", numbered(1000, 10)...)
		k.Produce("refunds", "refund")
		require.EqualValues(t, 1, k.Marked("refunds", 0))
	})
}

func TestTopicsTakeTurnsWhenSlotsAreShort(t *testing.T) {
	bubble(t, func(t *testing.T) {
		busy, quiet := spyOn(takes(7*ms)), spyOn(takes(7*ms))
		k := newKafka(t, WithWorkers(1)).Start(NewTopic("orders", busy.Handle), NewTopic("refunds", quiet.Handle))
		for partition := range int32(fakePartitions) {
			k.ProduceTo("orders", partition, numbered(100, 10)...)
		}
		k.Produce("refunds", numbered(100, 10)...)
		synctest.Sleep(100 * 7 * ms)
		require.InDelta(t, 50, len(quiet.All()), 5, "three partitions get no more turns than one")
		for partition := range int32(fakePartitions) {
			require.Positive(t, k.Marked("orders", partition))
		}
	})
}

func TestByPartitionRunsOneAtATimeInOrderThroughInlineRetries(t *testing.T) {
	bubble(t, func(t *testing.T) {
		calls := spyOn(when("bad", fails))
		k := newKafka(t).Start(NewTopic("orders", calls.Handle, WithRetry(steady(2, time.Second))))
		k.Produce("orders", "a:first", "b:bad", "c:last")
		synctest.Sleep(time.Minute)
		require.Equal(t, []string{"a:first", "b:bad", "b:bad", "b:bad", "c:last"}, calls.Values())
	})
}

func TestAHopLeavesTheOrder(t *testing.T) {
	bubble(t, func(t *testing.T) {
		calls := spyOn(when("bad", fails))
		k := newKafka(t).Start(NewTopic("orders", calls.Handle, WithRetry(RetryTopic("retry", time.Second, 1))))
		k.Produce("orders", "k:bad", "k:good")
		synctest.Sleep(time.Minute)
		require.Equal(t, []string{"k:bad", "k:good", "k:bad"}, calls.Values())
	})
}

func TestOrderingSaysWhatRunsTogether(t *testing.T) {
	t.Parallel()
	values := []string{"a:1", "a:2", "b:3", "null", "null", ":empty", ":empty"}
	for name, tc := range map[string]struct {
		ordering Ordering
		want     []time.Duration
	}{
		"by partition": {ByPartition, seconds(0, 1, 2, 3, 4, 5, 6)},
		"by key":       {ByKey, seconds(0, 1, 0, 0, 0, 0, 1)},
		"unordered":    {Unordered, seconds(0, 0, 0, 0, 0, 0, 0)},
	} {
		for _, topic := range []string{"orders", "retry"} {
			t.Run(name+" on "+topic, func(t *testing.T) {
				bubble(t, func(t *testing.T) {
					calls := spyOn(takes(time.Second))
					k := newKafka(t).Start(NewTopic("orders", calls.Handle, WithOrdering(tc.ordering), WithRetry(RetryTopic("retry", 0, 1))))
					k.Produce(topic, values...)
					synctest.Sleep(time.Minute)
					began := make([]time.Duration, len(values))
					for _, c := range calls.All() {
						began[c.msg.Offset] = c.at
					}
					require.Equal(t, tc.want, began)
				})
			})
		}
	}
}

func TestByKeyASlowOrFailingMessageHoldsUpOnlyItsKey(t *testing.T) {
	t.Parallel()
	for name, fn := range map[string]HandlerFunc{"slow": takes(time.Minute), "backing off": fails} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				calls := spyOn(when("bad", fn))
				k := newKafka(t).Start(NewTopic("orders", calls.Handle, WithOrdering(ByKey), WithRetry(steady(1, time.Minute))))
				k.Produce("orders", append([]string{"a:bad", "a:behind"}, numbered(100, 5)...)...)
				synctest.Sleep(time.Hour)
				require.Equal(t, slices.Repeat(seconds(0), 100), calls.Times("k"))
				require.Equal(t, seconds(60), calls.Times("behind"))
			})
		})
	}
}

func TestPrefetchCountsFromTheOldestUnsettledRecord(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		opts []TopicOption
		want int
	}{"default": {nil, 8192}, "five": {[]TopicOption{WithPrefetch(5)}, 5}} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				calls := spyOn(when("slow", takes(time.Minute)))
				k := newKafka(t).Start(NewTopic("orders", calls.Handle, append(tc.opts, WithOrdering(ByKey))...))
				k.Produce("orders", append([]string{"slow"}, numbered(tc.want+10, 3)...)...)
				require.Len(t, calls.All(), tc.want)
				synctest.Sleep(time.Minute)
				require.EqualValues(t, tc.want+11, k.Marked("orders", 0))
			})
		})
	}
}

// megabytes returns n MiB of values.
func megabytes(n int) []string { return slices.Repeat([]string{strings.Repeat("x", 4<<10)}, n<<8) }

func TestFetchingPausesAtAPartitionsShareOfTheBuffer(t *testing.T) {
	bubble(t, func(t *testing.T) {
		k := newKafka(t, WithBufferLimit(fakePartitions<<20)).Start(NewTopic("orders", during(time.Minute, takes(time.Minute))))
		backlog := megabytes(3)
		k.Produce("orders", backlog...)
		synctest.Sleep(time.Second)
		require.LessOrEqual(t, len(backlog)-k.Unfetched("orders", 0), len(megabytes(1)))

		synctest.Sleep(time.Minute)
		require.EqualValues(t, len(backlog), k.Marked("orders", 0), "fetching resumes")
	})
}

func TestAPartitionThatHoldsNothingMayAlwaysFetch(t *testing.T) {
	inEachMode(t, func(t *testing.T, m mode) {
		k := newKafka(t, WithBufferLimit(1)).Start(m.Topic("orders", succeeds), m.Topic("refunds", succeeds))
		require.NoError(t, k.Pause("refunds"))
		k.Produce("refunds", megabytes(1)...)
		k.Produce("orders", numbered(200, 5)...)
		synctest.Sleep(time.Second)
		require.EqualValues(t, 200, k.Marked("orders", 0))
		require.Positive(t, k.Unfetched("refunds", 0))
	})
}

func TestAPausedPartitionReadsOnlyALittleAhead(t *testing.T) {
	bubble(t, func(t *testing.T) {
		k := newKafka(t).Start(NewTopic("orders", succeeds))
		require.NoError(t, k.Pause("orders"))
		k.Produce("orders", megabytes(12)...)
		synctest.Sleep(time.Hour)
		require.Positive(t, k.Unfetched("orders", 0))
	})
}
