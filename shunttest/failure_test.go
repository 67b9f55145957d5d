package shunttest_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shunt/shunt"
	"github.com/shunt/shunt/shunttest"
)

// A recorder is a test within a test, whose failures are only noted.
type recorder struct {
	testing.TB
	failures []string
	cleanups []func()
}

func (r *recorder) Cleanup(fn func()) { r.cleanups = append(r.cleanups, fn) }

func (r *recorder) Errorf(format string, args ...any) {
	r.failures = append(r.failures, fmt.Sprintf(format, args...))
}

func (r *recorder) Fatalf(format string, args ...any) {
	r.Errorf(format, args...)
	runtime.Goexit()
}

// failures runs a test and its cleanups, and returns what they reported.
func failures(t testing.TB, test func(testing.TB)) []string {
	r := &recorder{TB: t}
	var wg sync.WaitGroup
	wg.Go(func() { test(r) })
	wg.Wait()
	for _, cleanup := range slices.Backward(r.cleanups) {
		wg.Go(cleanup)
		wg.Wait()
	}
	return r.failures
}

// impatiently calls Wait with no time to spare.
func impatiently(broker *shunttest.Broker) {
	defer func(timeout time.Duration) { broker.Timeout = timeout }(broker.Timeout)
	broker.Timeout = 0
	broker.Wait()
}

func TestFailuresNameTheirCause(t *testing.T) {
	t.Parallel()
	for want, test := range map[string]func(testing.TB, *shunttest.Broker){
		"no router is running":          func(_ testing.TB, b *shunttest.Broker) { impatiently(b) },
		`there is no topic "order.dlq"`: func(_ testing.TB, b *shunttest.Broker) { b.Messages("order.dlq") },
		"not a legal topic name":        func(_ testing.TB, b *shunttest.Broker) { b.Produce("a b", "", "") },
		"unsupported type":              func(_ testing.TB, b *shunttest.Broker) { b.ProduceJSON("orders", "", func() {}) },
		"give at least 1":               func(_ testing.TB, b *shunttest.Broker) { b.CreateTopic("orders", 0) },
		"no topics registered":          func(t testing.TB, b *shunttest.Broker) { b.Start(newRouter(t, b, "billing")) },
		"create topic orders": func(_ testing.TB, b *shunttest.Broker) {
			b.Produce("orders", "", "")
			b.CreateTopic("orders", 2)
		},
		"uses another broker": func(t testing.TB, b *shunttest.Broker) {
			b.Start(newRouter(t, shunttest.NewBroker(t), "billing", shunt.NewTopic("orders", new(counter).succeed)))
		},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			got := failures(t, func(t testing.TB) { test(t, shunttest.NewBroker(t)) })
			require.Len(t, got, 1)
			require.Contains(t, got[0], want)
		})
	}
}

func TestWaitSaysWhatHoldsAPartition(t *testing.T) {
	t.Parallel()
	got := failures(t, func(tb testing.TB) {
		broker := shunttest.NewBroker(tb)
		router := newRouter(t, broker, "billing", shunt.NewTopic("orders", func(context.Context, *shunt.Message) error {
			return shunt.Unavailable(errors.New("database is down"), time.Minute)
		}))
		broker.Produce("orders", "", "first")
		broker.Produce("orders", "", "second")
		broker.Start(router)
		require.Eventually(t, func() bool {
			return slices.ContainsFunc(router.Status().Partitions, func(p shunt.PartitionStatus) bool { return p.Error != "" })
		}, time.Minute, time.Millisecond)
		impatiently(broker)
	})

	require.Len(t, got, 1)
	require.Regexp(t, `group "billing", orders/0: 2 left from offset 0; \d running, \d waiting: unavailable: database is down`, got[0])
}

func TestHandlerThatNeverReturnsFailsTheTest(t *testing.T) {
	t.Parallel()
	started, release := make(chan struct{}), make(chan struct{})
	defer close(release)
	got := failures(t, func(t testing.TB) {
		broker := shunttest.NewBroker(t)
		broker.Start(newRouter(t, broker, "billing", shunt.NewTopic("orders", func(context.Context, *shunt.Message) error {
			close(started)
			<-release
			return nil
		})))
		broker.Produce("orders", "", "value")
		<-started
		broker.Timeout = 50 * time.Millisecond
	})

	require.Len(t, got, 1)
	require.Contains(t, got[0], "does a handler ignore its context?")
}
