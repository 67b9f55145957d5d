package shunt

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

var neverGivesUp = WithRetry(steady(Forever, time.Minute))

func without(word string, values []string) []string {
	return slices.DeleteFunc(values, func(v string) bool { return strings.Contains(v, word) })
}

func TestARebalanceBesideAFailingKeyRepeatsNothing(t *testing.T) {
	inEachMode(t, func(t *testing.T, m mode) {
		h := spyOn(when("bad", fails))
		k := newKafka(t, WithDrainTimeout(time.Second))
		values := slices.Concat([]string{"bad:0"}, numbered(3, 3))
		if m.ordering != ByPartition {
			values = slices.Concat(values, []string{"bad:1"}, numbered(200, 7)[3:])
		}
		k.Append(messagesOf("orders", 0, values)...)
		k.Start(m.Topic("orders", h.Handle, neverGivesUp))
		k.Rebalance()
		k.Revoke("orders", 0)
		k.Assign("orders", 0)
		synctest.Sleep(time.Second)

		require.Len(t, h.Times("bad:0"), 3)
		healthy := without("bad", h.Values())
		require.ElementsMatch(t, slices.Compact(slices.Sorted(slices.Values(healthy))), healthy, "none is repeated")
		if m.ordering != ByPartition {
			require.Len(t, healthy, 200)
		}
		require.Zero(t, k.Marked("orders", 0))
	})
}

func TestACrashBesideAFailingKeyRepeatsOnlyWhatFollowedTheLastCommit(t *testing.T) {
	bubble(t, func(t *testing.T) {
		h := spyOn(when("bad", fails))
		k := newKafka(t).Start(NewTopic("orders", h.Handle, WithOrdering(ByKey), neverGivesUp))
		k.Produce("orders", append([]string{"bad:0"}, numbered(100, 7)...)...)
		require.Zero(t, k.Marked("orders", 0)) // which commits
		k.Produce("orders", "k1:late")
		k.Die()
		k.Revive()
		require.Equal(t, []string{"k1:late", "k1:late"}, without("bad", h.Values())[100:])
	})
}

func TestASuccessIsNotFinishedBeforeItsKeysEarlierRecords(t *testing.T) {
	for name, ordering := range map[string]Ordering{"by partition": ByPartition, "by key": ByKey} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				h := spyOn(when("a:1", during(time.Second, fails)))
				k := newKafka(t).Start(NewTopic("orders", h.Handle, WithOrdering(ordering), WithRetry(), WithDLQ("dlq")))
				k.Refuse(func(*Message) error { return errDown })
				for _, value := range []string{"a:1", "b:1", "a:2", "b:2"} {
					k.Produce("orders", value)
				}
				synctest.Sleep(time.Second)
				k.Rebalance()
				again := map[Ordering][]string{ByKey: {"a:1", "a:2"}, ByPartition: {"a:1", "a:2", "b:2"}}
				require.Equal(t, again[ordering], h.Values()[4:], "each order ends on its newest value")
			})
		})
	}
}

func TestADropBeyondTheMarkIsRecordedOnceAndNotRepeated(t *testing.T) {
	bubble(t, func(t *testing.T) {
		slow := when("slow", during(time.Second, hangs))
		h := spyOn(func(ctx context.Context, msg *Message) error {
			if err := when("bad", fails)(ctx, msg); err != nil {
				return err
			}
			return slow(ctx, msg)
		})
		k := newKafka(t).Start(NewTopic("orders", h.Handle, WithOrdering(Unordered), WithRetry()))
		k.Produce("orders", "slow", "good", "bad", "good")
		k.Rebalance()
		require.Empty(t, k.Drops("orders", 0))
		synctest.Sleep(time.Second)
		k.Rebalance()
		require.Equal(t, int64(4), k.Marked("orders", 0))
		require.Equal(t, []int64{2}, k.Drops("orders", 0))
		require.Len(t, without("slow", h.Values()), 3)
	})
}

func TestRestartsDoNotCarryAPartitionPastItsPrefetch(t *testing.T) {
	bubble(t, func(t *testing.T) {
		h := spyOn(when("bad", fails))
		k := newKafka(t).Start(NewTopic("orders", h.Handle, WithOrdering(ByKey), WithPrefetch(10), neverGivesUp))
		k.Produce("orders", append([]string{"bad:0"}, numbered(50, 50)...)...)
		k.Rebalance()
		k.Rebalance()
		require.Len(t, without("bad", h.Values()), 9)
	})
}

func TestSkippedRecordsFreeTheirPartOfTheBuffer(t *testing.T) {
	bubble(t, func(t *testing.T) {
		h := spyOn(when("bad", fails))
		k := newKafka(t, WithBufferLimit(64<<10)).Start(NewTopic("orders", h.Handle, WithOrdering(ByKey), neverGivesUp))
		values := append([]string{"bad:0"}, numbered(3000, 50)...)
		k.Produce("orders", values[:2000]...)
		k.Rebalance()
		k.Produce("orders", values[2000:]...)
		require.Len(t, without("bad", h.Values()), 3000)
	})
}

func TestACleanReleaseLeavesNoSection(t *testing.T) {
	bubble(t, func(t *testing.T) {
		k := newKafka(t).Start(NewTopic("orders", succeeds))
		k.Produce("orders", "1", "2")
		k.Die()
		k.Revive()
		k.Revoke("orders", 0)
		require.Empty(t, k.look("orders", 0).metadata)
		require.Equal(t, int64(2), k.Marked("orders", 0))
	})
}
