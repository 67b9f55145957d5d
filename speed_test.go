package shunt_test

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/shunt/shunt"
)

// These two benchmarks are a quick check beside bare sarama. "make bench" is the whole measurement.

func BenchmarkNoOpBesideSarama(b *testing.B) {
	const records = 500_000
	brokers := backlogOf(b, records)
	compareRates(b,
		func() float64 {
			return rateOf(b, records, bareLoop(b, brokers, func(*sarama.ConsumerMessage) error { return nil }))
		},
		func() float64 { return rateOf(b, records, routerLoop(b, brokers, nil)) })
}

func BenchmarkDLQBesideSynchronousSends(b *testing.B) {
	const records = 200_000
	brokers := backlogOf(b, records)
	producer, err := sarama.NewSyncProducer(brokers, bareConfig())
	require.NoError(b, err)
	defer producer.Close()
	send := func(rec *sarama.ConsumerMessage) error {
		_, _, err := producer.SendMessage(&sarama.ProducerMessage{
			Topic: "dlq", Key: sarama.ByteEncoder(rec.Key), Value: sarama.ByteEncoder(rec.Value),
		})
		return err
	}
	compareRates(b,
		func() float64 { return rateOf(b, records/10, bareLoop(b, brokers, send)) },
		func() float64 { return rateOf(b, records, routerLoop(b, brokers, errors.New("fails"))) })
}

func compareRates(b *testing.B, bare, router func() float64) {
	var bareSum, routerSum float64
	for b.Loop() {
		bareSum, routerSum = bareSum+bare(), routerSum+router()
	}
	b.ReportMetric(routerSum/float64(b.N), "shunt-msgs/s")
	b.ReportMetric(routerSum/bareSum, "x-sarama")
}

func backlogOf(b *testing.B, records int) (brokers []string) {
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(6, "in", "dlq"))
	require.NoError(b, err)
	b.Cleanup(broker.Close)
	publisher, err := shunt.NewPublisher(broker.ListenAddrs())
	require.NoError(b, err)
	defer publisher.Close()
	msgs := make([]*shunt.Message, 10_000)
	for i := range msgs {
		msgs[i] = &shunt.Message{Topic: "in", Key: []byte(strconv.Itoa(i)), Value: make([]byte, 100)}
	}
	for range records / len(msgs) {
		require.NoError(b, publisher.Publish(b.Context(), msgs...))
	}
	return broker.ListenAddrs()
}

// A consumeLoop consumes as a new group until ctx ends, and calls count for each message.
type consumeLoop func(ctx context.Context, group string, count func()) error

// rateOf times a loop from its first message to its n'th.
func rateOf(b *testing.B, n int64, loop consumeLoop) float64 {
	ctx, cancel := context.WithCancel(b.Context())
	defer cancel()
	var seen atomic.Int64
	var first, last time.Time
	require.NoError(b, loop(ctx, strconv.FormatInt(time.Now().UnixNano(), 10), func() {
		switch seen.Add(1) {
		case 1:
			first = time.Now()
		case n:
			last = time.Now()
			cancel()
		}
	}))
	return float64(n) / last.Sub(first).Seconds()
}

func routerLoop(b *testing.B, brokers []string, result error) consumeLoop {
	return func(ctx context.Context, group string, count func()) error {
		router, err := shunt.New(brokers, group, shunt.WithLogger(slog.New(slog.DiscardHandler)))
		require.NoError(b, err)
		// With a small prefetch, the handler cannot get far ahead of the DLQ's acknowledgments.
		return router.Register(shunt.NewTopic("in", func(context.Context, *shunt.Message) error {
			count()
			return result
		}, shunt.WithRetry(), shunt.WithDLQ("dlq"), shunt.WithPrefetch(1024))).RunContext(ctx)
	}
}

func bareConfig() *sarama.Config {
	cfg := sarama.NewConfig()
	cfg.Consumer.Offsets.Initial = sarama.OffsetOldest
	cfg.Producer.RequiredAcks, cfg.Producer.Return.Successes = sarama.WaitForAll, true
	return cfg
}

func bareLoop(b *testing.B, brokers []string, handle func(*sarama.ConsumerMessage) error) consumeLoop {
	return func(ctx context.Context, name string, count func()) error {
		group, err := sarama.NewConsumerGroup(brokers, name, bareConfig())
		require.NoError(b, err)
		defer group.Close()
		return group.Consume(ctx, []string{"in"}, bareHandler{handle, count})
	}
}

type bareHandler struct {
	handle func(*sarama.ConsumerMessage) error
	count  func()
}

func (bareHandler) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (bareHandler) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (h bareHandler) ConsumeClaim(sess sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for rec := range claim.Messages() {
		if err := h.handle(rec); err != nil {
			return err
		}
		h.count()
		sess.MarkMessage(rec, "")
	}
	return nil
}
