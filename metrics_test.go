package shunt

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
)

type metricBook struct{ reader *sdkmetric.ManualReader }

func newMetricBook() metricBook { return metricBook{sdkmetric.NewManualReader()} }

func (b metricBook) Option() RouterOption {
	return WithMetrics(sdkmetric.NewMeterProvider(sdkmetric.WithReader(b.reader)))
}

func (b metricBook) Collect(t *testing.T) map[string]metricdata.Metrics {
	var all metricdata.ResourceMetrics
	require.NoError(t, b.reader.Collect(context.Background(), &all))
	byName := map[string]metricdata.Metrics{}
	for _, scope := range all.ScopeMetrics {
		require.Equal(t, modulePath, scope.Scope.Name)
		for _, m := range scope.Metrics {
			byName[m.Name] = m
		}
	}
	return byName
}

func labels(set attribute.Set) string { return set.Encoded(attribute.DefaultEncoder()) }

// Sums returns a counter's values by their attributes, leaving out those at 0.
func (b metricBook) Sums(t *testing.T, name string) map[string]int64 {
	sums := map[string]int64{}
	counter, _ := b.Collect(t)[name].Data.(metricdata.Sum[int64])
	for _, point := range counter.DataPoints {
		if point.Value != 0 {
			sums[labels(point.Attributes)] = point.Value
		}
	}
	return sums
}

const ofOrders = "messaging.consumer.group.name=billing,messaging.destination.name=orders"

func TestEachDeliveryEndsInOneOutcome(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		outcome string
		fn      HandlerFunc
		opts    []TopicOption
		refusal error
	}{
		{"success", succeeds, nil, nil},
		{"retried", fails, []TopicOption{WithRetry(RetryTopic("retry", time.Hour, 1))}, nil},
		{"parked", fails, []TopicOption{WithRetry(parks(Forever, time.Hour))}, nil},
		{"dlq", fails, []TopicOption{WithDLQ("dlq")}, nil},
		{"dropped", fails, nil, nil},
		{"dropped", fails, []TopicOption{WithDLQ("dlq")}, errTooLarge},
		{"redeliver", fails, []TopicOption{WithDLQ("dlq")}, errDown},
		{"canceled", hangs, nil, nil},
		{"canceled", fails, []TopicOption{WithRetry(InProcess(Forever))}, nil},
	} {
		t.Run(tc.outcome, func(t *testing.T) {
			inEachMode(t, func(t *testing.T, m mode) {
				metrics, spans := newMetricBook(), newSpanBook()
				k := newKafka(t, metrics.Option(), spans.Option()).Start(m.Topic("orders", tc.fn, tc.opts...))
				k.Refuse(refusing(tc.refusal))
				k.Produce("orders", "secret-key:secret-value")
				synctest.Sleep(10 * time.Second)
				k.Stop()

				require.Equal(t, map[string]int64{ofOrders + ",shunt.outcome=" + tc.outcome: 1}, metrics.Sums(t, "shunt.messages.processed"))
				require.Empty(t, metrics.Sums(t, "shunt.messages.inflight"))
				require.Len(t, spans.Ended(), len(spans.Started()))
				if m.batch == 0 {
					require.Equal(t, tc.outcome, attributesOf(spans.Named("process orders")[0].Attributes())["shunt.outcome"])
				}
				for _, span := range tracetest.SpanStubsFromReadOnlySpans(spans.Ended()) {
					require.NotContains(t, fmt.Sprint(span.Name, span.Attributes, span.Events, span.Status), "secret")
				}
				require.NotContains(t, k.Log.String(), "secret")
			})
		})
	}
}

func TestMetricsCountUnderTheRegisteredTopic(t *testing.T) {
	inEachMode(t, func(t *testing.T, m mode) {
		metrics := newMetricBook()
		k := newKafka(t, metrics.Option()).Start(m.Topic("orders", when("bad", fails), WithRetry(RetryTopic("retry", time.Second, 2)), WithDLQ("dlq")))
		k.Refuse(refusing(errDown))
		k.Produce("orders", "good", "bad", "good")
		k.Refuse(nil)
		synctest.Sleep(time.Minute)

		require.Equal(t, map[string]int64{
			ofOrders + ",shunt.outcome=success": 2, ofOrders + ",shunt.outcome=retried": 2, ofOrders + ",shunt.outcome=dlq": 1,
		}, metrics.Sums(t, "shunt.messages.processed"))
		require.Equal(t, map[string]int64{
			"error=true," + ofOrders + ",shunt.kind=retry":  1,
			"error=false," + ofOrders + ",shunt.kind=retry": 2,
			"error=false," + ofOrders + ",shunt.kind=dlq":   1,
		}, metrics.Sums(t, "shunt.messages.published"))
	})
}

func TestEverySeriesOfACounterExistsBeforeItsFirstEvent(t *testing.T) {
	bubble(t, func(t *testing.T) {
		metrics := newMetricBook()
		newKafka(t, metrics.Option()).Start(NewTopic("orders", succeeds, WithDLQ("dlq")))
		for name, want := range map[string][]string{
			"shunt.messages.processed": {ofOrders + ",shunt.outcome=dlq", ofOrders + ",shunt.outcome=dropped", ofOrders + ",shunt.outcome=other_group"},
			"shunt.messages.published": {"error=true," + ofOrders + ",shunt.kind=dlq", "error=true," + ofOrders + ",shunt.kind=retry"},
			"shunt.messages.missed":    {ofOrders + ",shunt.reason=expired"},
		} {
			counter, _ := metrics.Collect(t)[name].Data.(metricdata.Sum[int64])
			require.Subset(t, mapped(counter.DataPoints, func(p metricdata.DataPoint[int64]) string { return labels(p.Attributes) }), want)
			require.Empty(t, metrics.Sums(t, name))
		}
	})
}

func TestDurationTimesSingleAttemptsInSeconds(t *testing.T) {
	bubble(t, func(t *testing.T) {
		metrics := newMetricBook()
		k := newKafka(t, metrics.Option()).Start(NewTopic("orders", when("bad", deaf(250*ms, errBoom))))
		k.Produce("orders", "bad", "good")
		synctest.Sleep(time.Minute)

		duration, got := metrics.Collect(t)["shunt.handler.duration"], map[string]string{}
		require.Equal(t, "s", duration.Unit)
		for _, point := range duration.Data.(metricdata.Histogram[float64]).DataPoints {
			got[labels(point.Attributes)] = fmt.Sprintf("%d in %vs", point.Count, point.Sum)
			require.Subset(t, point.Bounds, []float64{0.01, 0.1, 1, 10})
		}
		require.Equal(t, map[string]string{"error=true," + ofOrders: "4 in 1s", "error=false," + ofOrders: "1 in 0s"}, got)
	})
}

func TestInflightCountsOnlyDeliveriesThatHoldASlot(t *testing.T) {
	bubble(t, func(t *testing.T) {
		metrics := newMetricBook()
		k := newKafka(t, metrics.Option(), WithWorkers(2)).Start(
			NewBatchTopic("orders", oneByOne(deaf(time.Second, errBoom)), WithBatch(3, time.Hour), WithOrdering(Unordered), WithRetry(steady(1, time.Hour))))
		k.Produce("orders", numbered(9, 9)...)
		for _, want := range []int64{6, 3, 0} {
			require.Equal(t, want, metrics.Sums(t, "shunt.messages.inflight")[ofOrders])
			synctest.Sleep(3 * time.Second)
		}
	})
}

// It counts the whole process's allocations, and so is not parallel.
func TestTheHappyPathHardlyAllocates(t *testing.T) {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("under the race detector a sync.Pool forgets at random")
	}
	for name, topic := range map[string]*Topic{
		"by partition": NewTopic("orders", succeeds),
		"by key":       NewTopic("orders", succeeds, WithOrdering(ByKey)),
		"unordered":    NewTopic("orders", succeeds, WithOrdering(Unordered)),
		"in batches":   NewBatchTopic("orders", func(context.Context, []*Message) error { return nil }),
	} {
		for suffix, opts := range map[string][]RouterOption{"bare": nil, "with metrics": {newMetricBook().Option()}} {
			t.Run(name+" "+suffix, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					perMessage := allocationsPerMessage(t, newKafka(t, opts...).Start(topic))
					t.Logf("%.3f allocations a message", perMessage)
					require.Less(t, perMessage, 0.1)
				})
			})
		}
	}
}

func allocationsPerMessage(t *testing.T, k *fakeKafka) float64 {
	const n = 50_000
	k.Revoke("orders", 0)
	k.Append(mapped(numbered(n, n), func(value string) Message {
		return Message{Topic: "orders", Key: []byte(value), Value: []byte(value), Headers: headerList("type", "order", "id", value)}
	})...)

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	k.Assign("orders", 0)
	synctest.Wait()
	runtime.ReadMemStats(&after)
	require.EqualValues(t, n, k.Marked("orders", 0))
	return float64(after.Mallocs-before.Mallocs) / n
}
