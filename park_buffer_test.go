package shunt

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

// sickKeys returns n messages of about a size, each with a key of its own that begins with "sick".
func sickKeys(n, size int) []string {
	values := make([]string, n)
	for i := range values {
		values[i] = fmt.Sprintf("sick%d:%s", i, strings.Repeat("x", size))
	}
	return values
}

// failSick fails the messages of sickKeys, and gives the others to fn.
func failSick(fn HandlerFunc) HandlerFunc {
	return func(ctx context.Context, msg *Message) error {
		if strings.HasPrefix(string(msg.Key), "sick") {
			return errBoom
		}
		return fn(ctx, msg)
	}
}

func TestWhatDoesNotFitTheBufferIsReadBack(t *testing.T) {
	t.Parallel()
	for _, keys := range []int{1, 100, 20_000} {
		t.Run(fmt.Sprint(keys), func(t *testing.T) {
			inEachOrder(t, func(t *testing.T, orders func(HandlerFunc, ...RetryStep) *Topic) {
				w, values := newWard(), numbered(20_000, keys)
				sick := during(time.Second, fails)
				k := newKafka(t, WithBufferLimit(16<<20)).Start(orders(func(ctx context.Context, msg *Message) error {
					if err := sick(ctx, msg); err != nil {
						return err
					}
					return w.Handle(ctx, msg)
				}, parks(1, time.Minute)))
				k.Produce("orders", values...)
				require.Equal(t, PartitionStatus{Parked: 20_000, ParkedKeys: keys}, k.PartitionStatus("orders", 0))
				synctest.Sleep(time.Minute)

				require.Len(t, w.Handled(""), len(values))
				require.Equal(t, withPrefix(values, "k0:"), w.Handled("k0:"))
				require.Greater(t, k.ReadBack.Load(), int64(10_000))
				require.Zero(t, k.Compact("parked"))
			})
		})
	}
}

func TestParkedMessagesMakeRoomWhenTheirMemberGainsPartitions(t *testing.T) {
	bubble(t, func(t *testing.T) {
		w := newWard()
		k := newKafka(t, WithBufferLimit(16<<20)).
			Start(NewTopic("orders", failSick(w.Handle), WithOrdering(ByKey), WithRetry(parks(Forever, time.Hour))), NewTopic("other", succeeds))
		others := []place{{"orders", 1}, {"orders", 2}, {"other", 0}, {"other", 1}, {"other", 2}}
		for _, p := range others {
			k.Revoke(p.topic, p.partition)
		}
		k.Produce("orders", sickKeys(3000, 1000)...)
		for _, p := range others {
			k.Assign(p.topic, p.partition)
		}
		values := numbered(3, 1)
		for _, value := range values {
			synctest.Sleep(time.Second)
			k.Produce("orders", value)
		}
		require.Equal(t, values, w.Handled(""))
	})
}

func TestBackoffsShorterThanAWriteDoNotFillTheBuffer(t *testing.T) {
	inEachOrder(t, func(t *testing.T, orders func(HandlerFunc, ...RetryStep) *Topic) {
		w := newWard()
		k := newKafka(t, WithBufferLimit(3<<20), WithWorkers(1)).Start(orders(func(ctx context.Context, msg *Message) error {
			time.Sleep(10 * ms)
			return failSick(w.Handle)(ctx, msg)
		}, parks(Forever, 20*ms)))
		k.SetLatency(100 * ms)
		w.Set("late", RetryAfter(errBoom, time.Minute))
		k.Produce("orders", "late:1")
		synctest.Sleep(time.Second)
		w.Set("late", nil)
		k.Produce("orders", append(sickKeys(1000, 1000), "new:1")...)
		synctest.Sleep(2 * time.Minute)
		require.ElementsMatch(t, []string{"new:1", "late:1"}, w.Handled(""))
	})
}

func TestParkedMessagesThatAwaitTheDLQHoldUpNoOthers(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ prefetch, batch, n, size int }{
		"a small prefetch": {4, 1, 4, 1}, "many": {8192, 1, 9000, 1}, "large": {8192, 1, 200, 30_000}, "in one batch": {8192, 500, 400, 30_000},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				w := newWard()
				w.Set("due", RetryAfter(errBoom, 2*time.Minute))
				k := newKafka(t, WithBufferLimit(24<<20)).Start(NewBatchTopic("orders", func(ctx context.Context, msgs []*Message) error {
					time.Sleep(ms)
					return inOrder(failSick(w.Handle))(ctx, msgs)
				}, WithBatch(c.batch, 0), WithOrdering(ByKey), WithPrefetch(c.prefetch), WithRetry(parks(1, time.Minute)), WithDLQ("dlq")))
				k.Refuse(func(msg *Message) error { return map[string]error{"dlq": errDown}[msg.Topic] })
				k.Produce("orders", append(sickKeys(c.n, c.size), "due:1")...)
				synctest.Sleep(30 * time.Second)
				w.Set("due", nil)
				k.Rebalance(func() { time.Sleep(time.Minute) }) // so that all are due at once
				for _, value := range []string{"new:1", "new:2"} {
					synctest.Sleep(time.Minute)
					k.Produce("orders", value)
				}
				synctest.Sleep(time.Second)
				require.Equal(t, []string{"due:1", "new:1", "new:2"}, w.Handled(""))
				require.Equal(t, HoldPublishFailing, k.PartitionStatus("orders", 0).Held)

				k.Refuse(nil)
				synctest.Sleep(10 * time.Second)
				require.Len(t, k.Values("dlq"), c.n)
				require.Equal(t, PartitionStatus{}, k.PartitionStatus("orders", 0))
			})
		})
	}
}

func TestAKeyCatchesUpBesideOthersThatAreReadBackAgainAndAgain(t *testing.T) {
	bubble(t, func(t *testing.T) {
		w, padding := newWard("late"), strings.Repeat("x", 2000)
		k := newKafka(t, WithBufferLimit(3<<20)).Start(NewTopic("orders", func(ctx context.Context, msg *Message) error {
			time.Sleep(100 * ms)
			return failSick(w.Handle)(ctx, msg)
		}, WithRetry(parks(Forever, 10*time.Second))))
		k.Produce("orders", sickKeys(250, len(padding))...)
		synctest.Sleep(time.Minute)
		for range 10 {
			k.Produce("orders", append(sickKeys(20, len(padding)), "late:"+padding)...)
		}
		synctest.Sleep(time.Minute)
		w.Set("late", nil)
		synctest.Sleep(12 * time.Minute)
		require.Len(t, w.Handled("late"), 10)
	})
}

func TestARetryThatComesDueTakesTurnsWithKeysThatCatchUp(t *testing.T) {
	bubble(t, func(t *testing.T) {
		const keys, burst, work, wait = 100, 100, 100 * ms, 2 * time.Minute
		var healed atomic.Bool
		var ranAt atomic.Int64
		padding, began := strings.Repeat("x", 2000), time.Now()
		k := newKafka(t, WithBufferLimit(3<<20)).Start(NewTopic("orders", func(_ context.Context, msg *Message) error {
			switch late := string(msg.Key) == "late"; {
			case !healed.Load() && late:
				return RetryAfter(errBoom, wait)
			case !healed.Load():
				return errBoom
			case late:
				ranAt.Store(int64(time.Since(began)))
			}
			time.Sleep(work)
			return nil
		}, WithRetry(parks(Forever, time.Minute))))
		values := []string{"late:" + padding}
		for i := range keys * burst {
			values = append(values, fmt.Sprintf("k%d:%s", i/burst, padding))
		}
		k.Produce("orders", values...)
		synctest.Sleep(30 * time.Second)
		healed.Store(true)
		synctest.Sleep(time.Hour)
		require.Zero(t, k.PartitionStatus("orders", 0).Parked)
		require.GreaterOrEqual(t, time.Duration(ranAt.Load()), wait)
		require.Less(t, time.Duration(ranAt.Load())-wait, 2*keys*work, "two turns of every key")
	})
}
