package shunt

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

// deadly takes a millisecond, and then kills the process if the message says so. What a dead process does has no result.
func (k *fakeKafka) deadly(ctx context.Context, msg *Message) error {
	time.Sleep(ms)
	if strings.Contains(string(msg.Value), "killer") && !k.Dead() && ctx.Err() == nil {
		k.Die()
	}
	if k.Dead() {
		return hangs(ctx, msg)
	}
	return nil
}

// supervise restarts the process whenever it has died, until it has lived for d, and returns how often it did.
func (k *fakeKafka) supervise(d time.Duration) (restarts int) {
	for synctest.Sleep(d); k.Dead(); synctest.Sleep(d) {
		restarts++
		require.Less(k.t, restarts, 50, "a crash loop")
		k.Revive()
	}
	return restarts
}

func killerAmong(n, at int) []string {
	values := numbered(n, 5)
	values[at] = "k0:killer"
	return values
}

func TestARecordThatKillsTheProcessIsGivenUpOnWithinFiveRestarts(t *testing.T) {
	inEachMode(t, func(t *testing.T, m mode) {
		for _, at := range []int{0, 5, 1100} {
			k := newKafka(t)
			k.CommitTime = time.Duration(at%7) * 5 * ms
			h := spyOn(k.deadly)
			k.Append(messagesOf("orders", 0, killerAmong(1200, at))...)
			k.Append(messagesOf("orders", 1, numbered(1200, 5))...)
			k.Start(m.Topic("orders", h.Handle, WithRetry(InProcess(3), RetryTopic("retry", time.Second, 1)), WithDLQ("dlq")))

			require.Equal(t, 5, k.supervise(time.Minute))
			require.Equal(t, []string{"k0:killer"}, k.Values("dlq"))
			require.Contains(t, headersOf(k.Records("dlq", 0)[0])["x-shunt-last-error"], "crashed the process")
			require.Equal(t, []int64{1200, 1200}, []int64{k.Marked("orders", 0), k.Marked("orders", 1)})
			require.Equal(t, int64(at), k.Log.Lines("crashed the process; it is not run again")[0].Offset)
			k.Stop()
			require.Empty(t, k.Metadata("orders", 0)+k.Metadata("orders", 1))
		}
	})
}

func TestEachOfSeveralKillersIsFound(t *testing.T) {
	inEachMode(t, func(t *testing.T, m mode) {
		k := newKafka(t)
		k.Append(messagesOf("orders", 0, []string{"a:1", "a:killer", "b:killer", "a:2", "b:2"})...)
		k.Append(messagesOf("orders", 2, []string{"c:killer", "c:2"})...)
		k.Start(m.Topic("orders", k.deadly))
		require.LessOrEqual(t, k.supervise(time.Minute), 15)
		require.Equal(t, []int64{1, 2}, k.Drops("orders", 0))
		require.Equal(t, []int64{0}, k.Drops("orders", 2))
	})
}

func TestAKillerOnARetryTopicIsFound(t *testing.T) {
	bubble(t, func(t *testing.T) {
		k := newKafka(t)
		k.Start(NewTopic("orders", func(ctx context.Context, msg *Message) error {
			if msg.Retry == nil {
				return errBoom
			}
			return k.deadly(ctx, msg)
		}, WithRetry(RetryTopic("retry", 30*time.Second, 2)), WithDLQ("dlq")))
		k.Produce("orders", "1", "killer", "2")
		k.Marked("orders", 0)
		require.Equal(t, 5, k.supervise(time.Minute))
		require.Equal(t, []string{"killer"}, k.Values("dlq"))
	})
}

func TestAChainThatNeverGivesUpHoldsAKiller(t *testing.T) {
	inEachMode(t, func(t *testing.T, m mode) {
		k := newKafka(t)
		h, failures := spyOn(k.deadly), new(journal[Failure])
		k.Append(messagesOf("orders", 0, []string{"a:1", "a:killer"})...)
		k.Start(m.Topic("orders", h.Handle, neverGivesUp, WithDLQ("dlq"), WithOnFailure(func(_ context.Context, f Failure) { failures.Add(f) })))
		require.Equal(t, 5, k.supervise(time.Minute))
		require.Equal(t, NextHold, failures.All()[0].Next)

		k.Produce("orders", "a:2", "b:1")
		synctest.Sleep(24 * time.Hour)
		k.Rebalance()
		k.Die()
		require.Equal(t, 1, k.supervise(time.Hour))
		status := k.PartitionStatus("orders", 0)
		require.Equal(t, HoldCrashed, status.Held)
		require.Contains(t, status.Error, "offset 1: the message crashed the process")
		require.Equal(t, int64(1), k.Marked("orders", 0))
		require.Empty(t, k.Values("dlq"))
		require.Equal(t, m.ordering == Unordered, slices.Contains(h.Values(), "a:2"))
		require.Equal(t, m.ordering != ByPartition, slices.Contains(h.Values(), "b:1"))
	})
}

func TestKillsAtRandomMomentsBlameNoRecord(t *testing.T) {
	inEachMode(t, func(t *testing.T, m mode) {
		k, random := newKafka(t), rand.New(rand.NewPCG(1, 2))
		for partition := range int32(fakePartitions) {
			k.Append(messagesOf("orders", partition, numbered(1500, 20))...)
		}
		k.Start(m.Topic("orders", k.deadly, WithDLQ("dlq")))
		for range 20 {
			synctest.Sleep(ms + time.Duration(random.Int64N(int64(20*ms))))
			k.Die()
			k.Revive()
		}
		require.Zero(t, k.supervise(time.Minute))
		require.NotEmpty(t, k.Log.Lines("running a message alone"))
		require.Empty(t, k.Values("dlq"))
		require.Equal(t, int64(1500), k.Marked("orders", 0))
	})
}

// underSuspicion kills the process n times, each four seconds after its start.
func (k *fakeKafka) underSuspicion(n int) {
	for range n {
		synctest.Sleep(4 * time.Second)
		k.Die()
		k.Revive()
	}
}

func TestKillsAtAFixedTimeAfterTheStartBlameNoRecord(t *testing.T) {
	bubble(t, func(t *testing.T) {
		k := newKafka(t).Start(NewTopic("orders", takes(time.Second), WithDLQ("dlq")))
		k.Produce("orders", "slow")
		for range 20 {
			synctest.Sleep(500 * ms)
			k.Die()
			k.Revive()
		}
		require.Equal(t, HoldIsolating, k.PartitionStatus("orders", 0).Held)
		synctest.Sleep(5 * time.Second)
		require.Equal(t, int64(1), k.Marked("orders", 0))
		require.Empty(t, k.Values("dlq"))
	})
}

func TestOneDeathInACallAloneIsForgottenOnceAFewCallsHaveFailed(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var failures atomic.Int64
		k := newKafka(t).Start(NewTopic("orders", func(ctx context.Context, msg *Message) error {
			if failures.Add(-1) >= 0 {
				return errBoom
			}
			return hangs(ctx, msg)
		}, WithRetry(steady(100, ms)), WithDLQ("dlq")))
		k.Produce("orders", "slow")
		k.underSuspicion(4) // the last is in a call alone
		failures.Store(4)
		k.underSuspicion(4)
		require.Empty(t, k.Values("dlq"))
	})
}

func TestARecordThatKillsOnlyOnItsRetryIsFound(t *testing.T) {
	bubble(t, func(t *testing.T) {
		k := newKafka(t)
		var connected atomic.Bool
		k.Start(NewTopic("orders", func(ctx context.Context, msg *Message) error {
			if !connected.Swap(true) {
				return errBoom
			}
			defer connected.Store(false)
			return k.deadly(ctx, msg)
		}, WithDLQ("dlq")))
		k.Produce("orders", "killer")
		require.Equal(t, 5, k.supervise(time.Minute))
		require.Equal(t, []string{"killer"}, k.Values("dlq"))
	})
}

func TestAKillerIsFoundBehindASlowStart(t *testing.T) {
	bubble(t, func(t *testing.T) {
		k := newKafka(t)
		k.Append(messagesOf("orders", 0, killerAmong(1500, 1400))...)
		k.Start(NewTopic("orders", func(ctx context.Context, msg *Message) error {
			if msg.Offset == 0 {
				time.Sleep(20 * time.Second)
			}
			return k.deadly(ctx, msg)
		}))
		require.Equal(t, 5, k.supervise(time.Minute))
	})
}

func TestAKillerIsFoundBesideHandlersThatTakeMinutes(t *testing.T) {
	bubble(t, func(t *testing.T) {
		k := newKafka(t)
		k.Append(messagesOf("refunds", 0, numbered(1000, 5))...)
		k.Append(messagesOf("orders", 0, killerAmong(10, 5))...)
		k.Start(NewTopic("orders", k.deadly, WithDLQ("dlq")), NewTopic("refunds", takes(150*time.Second)))
		require.Equal(t, 5, k.supervise(time.Hour))
		require.Equal(t, []string{"k0:killer"}, k.Values("dlq"))
	})
}

func TestASuspectThatHangsHoldsTheOthersForMinutesOnly(t *testing.T) {
	bubble(t, func(t *testing.T) {
		k := newKafka(t).Start(NewTopic("orders", when("stuck", hangs), WithDLQ("dlq")))
		k.Produce("orders", "stuck")
		k.underSuspicion(3)
		k.ProduceTo("orders", 1, "quick")
		require.Contains(t, k.PartitionStatus("orders", 1).Error, "orders/0 offset 0")
		for range 2 {
			synctest.Sleep(6 * time.Minute)
			require.Equal(t, int64(1), k.Marked("orders", 1))
			k.underSuspicion(1)
		}
		require.Empty(t, k.Values("dlq"), "it was not alone at those deaths")
	})
}

func TestRebalancesAreNoDeathsAndClearNobody(t *testing.T) {
	bubble(t, func(t *testing.T) {
		k := newKafka(t).Start(NewTopic("orders", hangs, WithDLQ("dlq")))
		k.Produce("orders", "slow")
		for range 5 {
			k.Rebalance()
			k.Rebalance()
			require.Empty(t, k.Values("dlq"))
			k.underSuspicion(1)
		}
		require.Equal(t, []string{"slow"}, k.Values("dlq"))
	})
}

func TestASuspectRunsAloneAndTheOthersSaySo(t *testing.T) {
	bubble(t, func(t *testing.T) {
		other := spyOn(takes(300 * ms))
		var beside atomic.Int64
		k := newKafka(t).Start(NewTopic("refunds", other.Handle), NewTopic("orders", func(ctx context.Context, msg *Message) error {
			err := takes(5*time.Second)(ctx, msg)
			other.mu.Lock()
			defer other.mu.Unlock()
			beside.Store(int64(other.running))
			return err
		}, WithHandlerTimeout(5100*ms)))
		k.Produce("orders", "slow")
		k.underSuspicion(2)
		synctest.Sleep(time.Second)
		k.Die()
		k.Append(messagesOf("refunds", 0, numbered(100, 1))...)
		k.Revive()

		synctest.Sleep(time.Second)
		calls := len(other.All())
		require.Equal(t, HoldIsolating, k.PartitionStatus("refunds", 0).Held)
		synctest.Sleep(3 * time.Second)
		require.Len(t, other.All(), calls)
		synctest.Sleep(time.Minute)
		require.Zero(t, beside.Load())
		require.Equal(t, []int64{1, 100}, []int64{k.Marked("orders", 0), k.Marked("refunds", 0)})
		require.Empty(t, k.Log.Lines("failed"), "the wait for the others is not part of the timeout")
	})
}

// suspectBeside has a batch of orders wait to run alone, while a refund takes so long.
func suspectBeside(t *testing.T, refund time.Duration) (*fakeKafka, *spy) {
	k, orders := newKafka(t), spyOn(takes(5*time.Second))
	k.Append(messagesOf("orders", 0, numbered(4, 4))...)
	k.Start(NewTopic("refunds", when("slow", takes(refund))), mode{batch: 4}.Topic("orders", orders.Handle, WithHandlerTimeout(30*time.Second)))
	k.underSuspicion(2)
	require.NoError(t, k.Pause("orders"))
	k.underSuspicion(1)
	k.Produce("refunds", "slow")
	require.NoError(t, k.Resume("orders"))
	synctest.Sleep(time.Second)
	return k, orders
}

func TestAStuckHandlerHoldsSuspectsAndTheOthersForAMinuteOnly(t *testing.T) {
	bubble(t, func(t *testing.T) {
		k, _ := suspectBeside(t, time.Hour)
		k.ProduceTo("refunds", 1, "quick")
		synctest.Sleep(50 * time.Second)
		require.Zero(t, k.Marked("refunds", 1))
		synctest.Sleep(20 * time.Second)
		k.ProduceTo("refunds", 1, numbered(99, 1)...)
		require.Equal(t, int64(100), k.Marked("refunds", 1))

		synctest.Sleep(500 * ms)
		status := k.PartitionStatus("orders", 0)
		require.Equal(t, HoldIsolating, status.Held)
		require.Contains(t, status.Error, "other handlers have not returned")
		require.Len(t, k.Log.Lines("other handlers have not returned"), 1)
		synctest.Sleep(time.Hour)
		require.Equal(t, int64(4), k.Marked("orders", 0))
		require.Empty(t, k.Log.Lines("ignores its timeout"))
	})
}

func TestASuspectThatWaitedStartsNoHandlerInAPause(t *testing.T) {
	bubble(t, func(t *testing.T) {
		k, orders := suspectBeside(t, 30*time.Second)
		calls := len(orders.All())
		require.NoError(t, k.Pause("orders"))
		synctest.Sleep(time.Hour)
		require.Len(t, orders.All(), calls)
		require.NoError(t, k.Resume("orders"))
		synctest.Sleep(time.Minute)
		require.Equal(t, int64(4), k.Marked("orders", 0))
	})
}

func TestOthersWaitUntilTheCommitThatClearsASuspectIsStored(t *testing.T) {
	bubble(t, func(t *testing.T) {
		refunds := spyOn(succeeds)
		k := newKafka(t).Start(NewTopic("orders", takes(5*time.Second)), NewTopic("refunds", refunds.Handle))
		k.Produce("orders", "slow")
		k.underSuspicion(3)
		k.Produce("refunds", "1")
		k.FailCommits(true)
		synctest.Sleep(6 * time.Second)
		require.Empty(t, refunds.All())
		k.FailCommits(false)
		synctest.Sleep(3 * time.Second)
		require.Len(t, refunds.All(), 1)
	})
}

func TestASuspectDoesNotRunUntilItsCommitIsStored(t *testing.T) {
	bubble(t, func(t *testing.T) {
		h := spyOn(takes(5 * time.Second))
		k := newKafka(t, WithWorkers(1)).Start(NewTopic("orders", h.Handle, WithRetry()), NewTopic("refunds", succeeds))
		k.Produce("orders", "slow")
		k.underSuspicion(2)
		require.NoError(t, k.Pause("orders"))
		k.underSuspicion(1)
		k.FailCommits(true)
		require.NoError(t, k.Resume("orders"))
		holds := map[Hold]bool{}
		for range 100 {
			synctest.Sleep(300 * ms)
			holds[k.PartitionStatus("orders", 0).Held] = true
		}
		require.Len(t, h.All(), 3)
		require.Equal(t, map[Hold]bool{HoldIsolating: true, HoldCommitFailing: true}, holds)
		k.FailCommits(false)
		synctest.Sleep(15 * time.Second)
		require.Equal(t, int64(1), k.Marked("orders", 0))
		require.Empty(t, k.Drops("orders", 0), "waiting for the commit used no attempt")
	})
}

func TestQuickCallsDoNotEachWaitForACommitAfterTwoKills(t *testing.T) {
	inEachMode(t, func(t *testing.T, m mode) {
		k := newKafka(t)
		k.CommitTime = 25 * ms
		k.Start(m.Topic("orders", k.deadly))
		k.Produce("orders", numbered(2000, 5)...)
		for range 2 {
			synctest.Sleep(60 * ms)
			k.Die()
			k.Revive()
		}
		require.NotEmpty(t, k.Log.Lines("looking for a message"))
		synctest.Sleep(5 * time.Second)
		require.Equal(t, int64(2000), k.Marked("orders", 0))
	})
}

func TestTheGuardCommitsOnlyWhileItHasCause(t *testing.T) {
	commitsFor := func(t *testing.T, values []string, prepare func(*fakeKafka)) int64 {
		k := newKafka(t)
		k.Append(messagesOf("orders", 0, values)...)
		k.Append(messagesOf("orders", 1, numbered(35_000, 5))...)
		k.Start(NewTopic("orders", k.deadly))
		prepare(k)
		before := k.commits.Load()
		synctest.Sleep(10 * time.Second)
		return k.commits.Load() - before
	}
	for name, c := range map[string]struct {
		values  []string
		prepare func(*fakeKafka)
	}{
		"with no death":        {nil, func(*fakeKafka) {}},
		"20 s after one death": {nil, func(k *fakeKafka) { k.underSuspicion(1); synctest.Sleep(20 * time.Second) }},
		"6 s after it is found": {killerAmong(30_000, 5), func(k *fakeKafka) {
			require.Equal(k.t, 5, k.supervise(6*time.Second))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) { require.Zero(t, commitsFor(t, c.values, c.prepare)) })
		})
	}
}

func TestAParkedMessageThatKillsTheProcessIsFoundWithinFiveRestarts(t *testing.T) {
	inEachOrder(t, func(t *testing.T, orders func(HandlerFunc, ...RetryStep) *Topic) {
		k, w := newKafka(t), newWard("k0", "k1", "k2", "k3", "k4")
		k.Start(orders(func(ctx context.Context, msg *Message) error {
			return cmp.Or(k.deadly(ctx, msg), w.Handle(ctx, msg))
		}, parks(5, time.Minute)))
		values := killerAmong(300, 100)
		k.Produce("orders", values...)
		synctest.Sleep(time.Second)
		for _, key := range []string{"k0", "k1", "k2", "k3", "k4"} {
			w.Set(key, nil)
		}

		require.Equal(t, 5, k.supervise(2*time.Minute))
		require.Equal(t, []string{"k0:killer"}, k.Values("dlq"))
		require.Equal(t, int64(100), k.Log.Lines("crashed the process; it is not run again")[0].Offset)
		require.Subset(t, w.Handled(""), slices.Delete(values, 100, 101))
		require.Zero(t, k.Compact("parked"))
	})
}

func TestOrdinaryKillsDoNotSlowParkedMessagesForLong(t *testing.T) {
	bubble(t, func(t *testing.T) {
		k, w := newKafka(t), newWard("k0")
		k.Start(NewTopic("orders", w.Handle, WithRetry(parks(Forever, time.Second))))
		k.Produce("orders", numbered(5000, 1)...)
		for range 2 {
			synctest.Sleep(2 * time.Second)
			k.Die()
			k.Revive()
		}
		synctest.Sleep(11 * time.Second)
		before := k.commits.Load()
		w.Set("k0", nil)
		synctest.Sleep(time.Second)
		require.Len(t, w.Handled(""), 5000)
		require.Equal(t, before, k.commits.Load())
	})
}

func TestAParkedKillerIsFoundBehindManyThatAreDue(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		sick   int
		killer []string
	}{
		"it has failed before": {5000, []string{"k:killer"}}, "it waits behind another": {300, []string{"k:first", "k:killer"}},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				k := newKafka(t)
				var slow atomic.Bool
				k.Start(NewTopic("orders", func(ctx context.Context, msg *Message) error {
					if !slow.Load() {
						return errBoom
					}
					time.Sleep(100 * ms)
					return failSick(k.deadly)(ctx, msg)
				}, WithDLQ("dlq"), WithRetry(parks(1000, 10*time.Second))))
				k.Produce("orders", append(sickKeys(c.sick, 1), c.killer...)...)
				k.Rebalance()
				slow.Store(true)
				require.Equal(t, 5, k.supervise(time.Duration(c.sick)*time.Second/2))
				require.Equal(t, []string{"k:killer"}, k.Values("dlq"))
			})
		})
	}
}
