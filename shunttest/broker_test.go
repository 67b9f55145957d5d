package shunttest_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/shunt/shunt"
	"github.com/shunt/shunt/shunttest"
)

func newRouter(t testing.TB, broker *shunttest.Broker, group string, topics ...*shunt.Topic) *shunt.Router {
	t.Helper()
	router, err := shunt.New(broker.Addrs(), group, shunt.WithLogger(slog.New(slog.DiscardHandler)))
	require.NoError(t, err)
	return router.Register(topics...)
}

// A counter counts the calls of its handlers.
type counter struct{ atomic.Int64 }

func (c *counter) succeed(context.Context, *shunt.Message) error {
	c.Add(1)
	return nil
}

func (c *counter) fail(context.Context, *shunt.Message) error {
	return fmt.Errorf("failure %d", c.Add(1))
}

func TestChainWithLongDelaysRunsUnchanged(t *testing.T) {
	t.Parallel()
	broker := shunttest.NewBroker(t)
	var calls counter
	broker.Start(newRouter(t, broker, "billing", shunt.NewTopic("orders", calls.fail,
		shunt.WithRetry(shunt.InProcess(3), shunt.RetryTopic("soon", 5*time.Minute, 2), shunt.RetryTopic("late", 30*24*time.Hour, 1)),
		shunt.WithDLQ("dlq"))))

	broker.Produce("orders", "key", "value")
	broker.Wait()

	require.EqualValues(t, 7, calls.Load())
	hops := broker.Messages("soon")
	require.Len(t, hops, 2)
	require.Equal(t, 2, hops[1].Retry.StepAttempt)
	require.True(t, hops[1].Retry.NotBefore.After(hops[1].Timestamp))
	dead := broker.Messages("dlq")
	require.Len(t, dead, 1)
	require.Equal(t, "key", string(dead[0].Key))
	require.Equal(t, "value", string(dead[0].Value))
	require.WithinDuration(t, broker.Messages("orders")[0].Timestamp, dead[0].Retry.OriginalTimestamp, 0)
	require.Equal(t, &shunt.RetryMeta{
		OriginalTopic: "orders", Attempts: 7, Step: 2, StepAttempt: 1, LastError: "failure 7",
		OriginalTimestamp: dead[0].Retry.OriginalTimestamp,
	}, dead[0].Retry)
}

func TestOutageAndBatchWaitsAreShortened(t *testing.T) {
	t.Parallel()
	broker := shunttest.NewBroker(t)
	var calls counter
	broker.Start(newRouter(t, broker, "billing", shunt.NewBatchTopic("orders", func(context.Context, []*shunt.Message) error {
		if calls.Add(1) < 3 {
			return shunt.Unavailable(errors.New("down"), time.Hour)
		}
		return nil
	}, shunt.WithBatch(100, time.Hour), shunt.WithDLQ("dlq"))))

	broker.Produce("orders", "", "value")
	broker.Wait()

	require.EqualValues(t, 3, calls.Load())
	require.Empty(t, broker.Messages("dlq"))
}

func TestDropSettlesAndCanBeReplayed(t *testing.T) {
	t.Parallel()
	broker := shunttest.NewBroker(t)
	router := newRouter(t, broker, "billing", shunt.NewTopic("orders", new(counter).fail))
	broker.Produce("orders", "", "value")
	broker.Start(router)
	broker.Wait()

	result, err := router.Replay(t.Context(), "orders", shunt.ReplayOptions{})
	require.NoError(t, err)
	require.Equal(t, shunt.ReplayResult{Matched: 1, Failed: 1}, result)
	broker.Wait()
}

func TestMessagesReturnsWhatWasProduced(t *testing.T) {
	t.Parallel()
	broker := shunttest.NewBroker(t)
	headers, then := []shunt.Header{{Key: "tenant", Value: []byte("a")}}, time.Unix(1e9, 0)

	broker.Produce("orders", "", "")
	broker.ProduceJSON("orders", "k", map[string]int{"cents": 5})
	broker.ProduceMessages(&shunt.Message{Topic: "orders", Key: []byte("k"), Headers: headers, Timestamp: then})

	msgs := broker.Messages("orders")
	require.Len(t, msgs, 3)
	require.Nil(t, msgs[0].Key)
	require.Equal(t, []byte{}, msgs[0].Value)
	require.JSONEq(t, `{"cents": 5}`, string(msgs[1].Value))
	require.Equal(t, &shunt.Message{Topic: "orders", Offset: 2, Key: []byte("k"), Headers: headers, Timestamp: then}, msgs[2])
}

func TestWaitCoversEveryPartitionAndGroup(t *testing.T) {
	t.Parallel()
	broker := shunttest.NewBroker(t)
	broker.CreateTopic("orders", 4)
	var shipped, retried counter
	// What the group that sorts last gives up on is work for the one that sorts first.
	broker.Start(newRouter(t, broker, "a", shunt.NewTopic("dlq", shipped.succeed)))
	broker.Start(newRouter(t, broker, "b", shunt.NewTopic("orders", retried.fail,
		shunt.WithRetry(shunt.RetryTopic("retry", time.Minute, 1)), shunt.WithDLQ("dlq"))))

	for i := range 20 {
		broker.Produce("orders", strconv.Itoa(i), "value")
	}
	broker.Wait()

	require.EqualValues(t, 40, retried.Load())
	require.EqualValues(t, 20, shipped.Load())
	msgs := broker.Messages("orders")
	require.Equal(t, []int32{0, 3}, []int32{msgs[0].Partition, msgs[19].Partition})
}

func TestWaitPassesOverTransactionMarkers(t *testing.T) {
	t.Parallel()
	broker := shunttest.NewBroker(t)
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Addrs()...), kgo.TransactionalID("shop"))
	require.NoError(t, err)
	defer client.Close()
	for _, end := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort} {
		require.NoError(t, client.BeginTransaction())
		require.NoError(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: "orders"}).FirstErr())
		require.NoError(t, client.EndTransaction(t.Context(), end))
	}

	var calls counter
	broker.Start(newRouter(t, broker, "billing", shunt.NewTopic("orders", calls.succeed)))
	broker.Wait()

	require.EqualValues(t, 1, calls.Load())
	require.Len(t, broker.Messages("orders"), 1)
}

func TestProgramThatRunsItsOwnRouter(t *testing.T) {
	t.Parallel()
	broker := shunttest.NewBroker(t)
	cfg := sarama.NewConfig()
	cfg.Metadata.AllowAutoTopicCreation = false
	cfg.Consumer.Offsets.Initial = sarama.OffsetOldest
	router, err := shunt.New(broker.Addrs(), "billing", shunt.WithSaramaConfig(cfg))
	require.NoError(t, err)
	router.Register(shunt.NewTopic("orders", new(counter).fail, shunt.WithDLQ("dlq")))
	require.NoError(t, router.CreateTopics(t.Context()))
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	wg.Go(func() { assert.NoError(t, router.RunContext(t.Context())) })

	broker.Produce("orders", "", "value")
	broker.Wait()

	require.Len(t, broker.Messages("dlq"), 1)
}

func TestRouterCanBeRestarted(t *testing.T) {
	t.Parallel()
	broker := shunttest.NewBroker(t)
	var calls counter
	router := newRouter(t, broker, "billing", shunt.NewTopic("orders", calls.succeed))
	for round := range 2 {
		broker.Produce("orders", "", "value")
		broker.Start(router)
		broker.Wait()
		require.NoError(t, router.Shutdown(t.Context()))
		require.EqualValues(t, round+1, calls.Load())
	}
}

// BenchmarkTest times a whole test, from the start of its broker to the shutdown of its router.
func BenchmarkTest(b *testing.B) {
	for name, step := range map[string]shunt.RetryStep{
		"default":     shunt.InProcess(3),
		"fiveMinutes": shunt.RetryTopic("retry", 5*time.Minute, 1),
		"threeDays":   shunt.RetryTopic("retry", 24*time.Hour, 3),
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				require.Empty(b, failures(b, func(t testing.TB) {
					broker := shunttest.NewBroker(t)
					broker.Start(newRouter(t, broker, "billing",
						shunt.NewTopic("orders", new(counter).fail, shunt.WithRetry(step), shunt.WithDLQ("dlq"))))
					broker.Produce("orders", "", "value")
					broker.Wait()
					require.Len(t, broker.Messages("dlq"), 1)
				}))
			}
		})
	}
}

func TestWaitCoversParkedMessagesThatCanRunOutOfAttempts(t *testing.T) {
	t.Parallel()
	broker := shunttest.NewBroker(t)
	var calls, endless counter
	waits := shunt.BackoffConfig{Initial: time.Hour, Max: 24 * time.Hour}
	broker.Start(newRouter(t, broker, "billing",
		shunt.NewTopic("orders", calls.fail, shunt.WithRetry(shunt.Park("parked", 2, waits)), shunt.WithDLQ("dlq")),
		shunt.NewTopic("refunds", endless.fail, shunt.WithRetry(shunt.Park("parked", shunt.Forever, waits)))))
	for _, topic := range []string{"orders", "orders", "refunds"} {
		broker.Produce(topic, "key", "value")
	}
	broker.Wait()
	require.Len(t, broker.Messages("dlq"), 2)
	require.EqualValues(t, 6, calls.Load())
}
