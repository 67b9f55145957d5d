package shunt

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
)

const modulePath = "github.com/shunt/shunt"

type spanBook struct {
	*tracetest.SpanRecorder
	provider trace.TracerProvider
}

func newSpanBook() spanBook {
	recorder := tracetest.NewSpanRecorder()
	return spanBook{recorder, sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))}
}

func (b spanBook) Option() RouterOption { return WithTracing(b.provider) }

// Named returns the ended spans with the given name.
func (b spanBook) Named(name string) []sdktrace.ReadOnlySpan {
	return slices.DeleteFunc(b.Ended(), func(s sdktrace.ReadOnlySpan) bool { return s.Name() != name })
}

func attributesOf(attrs []attribute.KeyValue) map[string]any {
	byKey := map[string]any{}
	for _, kv := range attrs {
		byKey[string(kv.Key)] = kv.Value.AsInterface()
	}
	return byKey
}

func traceID(n byte) trace.TraceID { return trace.TraceID{15: n} }

// traced returns an order that belongs to the n'th trace.
func traced(n byte) Message {
	return Message{Topic: "orders", Value: []byte{n}, Headers: headerList(
		"traceparent", fmt.Sprintf("00-%s-00000000000000aa-01", traceID(n)), "tracestate", "vendor=1", "baggage", "tenant=acme")}
}

func TestAllSpansOfAMessageShareItsTrace(t *testing.T) {
	bubble(t, func(t *testing.T) {
		spans := newSpanBook()
		var seen journal[string]
		handler := func(ctx context.Context, _ *Message) error {
			seen.Add(fmt.Sprint(trace.SpanContextFromContext(ctx).SpanID(), baggage.FromContext(ctx)))
			return errBoom
		}
		k := newKafka(t, spans.Option()).Start(NewTopic("orders", handler, WithRetry(RetryTopic("retry", time.Second, 1)), WithDLQ("dlq")))
		k.Append(traced(1))
		synctest.Sleep(time.Minute)

		require.Len(t, spans.Ended(), 4)
		parent := trace.SpanID{7: 0xaa}
		var processes []string
		for i, name := range []string{"process orders", "send retry", "process retry", "send dlq"} {
			span := spans.Named(name)[0]
			require.Equal(t, traceID(1), span.SpanContext().TraceID())
			require.Equal(t, parent, span.Parent().SpanID())
			require.Equal(t, []trace.SpanKind{trace.SpanKindConsumer, trace.SpanKindProducer}[i%2], span.SpanKind())
			require.Equal(t, modulePath, span.InstrumentationScope().Name)
			if parent = span.SpanContext().SpanID(); i%2 == 0 {
				processes = append(processes, fmt.Sprint(parent, " tenant=acme"))
			}
		}
		require.Equal(t, processes, seen.All())
		require.ElementsMatch(t, headerList("traceparent", fmt.Sprintf("00-%s-%s-01", traceID(1), parent), "tracestate", "vendor=1", "baggage", "tenant=acme"),
			userHeaders(k.Records("dlq", 0)[0]))
	})
}

func TestSpansFollowTheMessagingConventions(t *testing.T) {
	bubble(t, func(t *testing.T) {
		spans := newSpanBook()
		k := newKafka(t, spans.Option()).Start(NewTopic("orders", returns(&fs.PathError{Err: errBoom}), WithRetry(steady(2, time.Second)), WithDLQ("dlq")))
		k.Append(Message{Topic: "orders", Partition: 2, Offset: 41, Value: []byte("order")})
		synctest.Sleep(time.Minute)

		process := spans.Named("process orders")[0]
		require.Equal(t, map[string]any{
			"messaging.system": "kafka", "messaging.operation.name": "process", "messaging.operation.type": "process",
			"messaging.destination.name": "orders", "messaging.destination.partition.id": "2", "messaging.kafka.offset": int64(41),
			"messaging.consumer.group.name": fakeGroup, "error.type": "*fs.PathError",
			"shunt.step": int64(0), "shunt.attempts": int64(3), "shunt.outcome": "dlq",
		}, attributesOf(process.Attributes()))
		require.Equal(t, codes.Error, process.Status().Code)
		require.Equal(t, 2*time.Second, process.EndTime().Sub(process.StartTime()))
		require.Equal(t, []string{"exception", "exception", "exception"}, mapped(process.Events(), func(e sdktrace.Event) string { return e.Name }))
		require.Subset(t, attributesOf(spans.Named("send dlq")[0].Attributes()), map[string]any{
			"messaging.system": "kafka", "messaging.operation.name": "send", "messaging.operation.type": "send",
			"messaging.destination.name": "dlq", "messaging.destination.partition.id": "0", "messaging.kafka.offset": int64(0),
		})
	})
}

func TestADeliveryThatRecoversIsNoError(t *testing.T) {
	bubble(t, func(t *testing.T) {
		spans := newSpanBook()
		newKafka(t, spans.Option()).Start(NewTopic("orders", during(ms, fails))).Produce("orders", "order")
		synctest.Sleep(time.Minute)
		span := spans.Named("process orders")[0]
		require.Equal(t, codes.Unset, span.Status().Code)
		require.Len(t, span.Events(), 1)
		require.Subset(t, attributesOf(span.Attributes()), map[string]any{"shunt.outcome": "success", "shunt.attempts": int64(2)})
		require.NotContains(t, attributesOf(span.Attributes()), "error.type")
	})
}

func TestErrorTypeIsTheHandlersOwn(t *testing.T) {
	bubble(t, func(t *testing.T) {
		spans := newSpanBook()
		newKafka(t, spans.Option()).Start(NewTopic("orders", returns(Permanent(&fs.PathError{Err: errBoom})))).Produce("orders", "order")
		require.Equal(t, "*fs.PathError", attributesOf(spans.Ended()[0].Attributes())["error.type"])
	})
}

func TestABatchLinksToItsRecordsAndEachHopStaysInItsTrace(t *testing.T) {
	bubble(t, func(t *testing.T) {
		spans := newSpanBook()
		k := newKafka(t, spans.Option()).Start(NewBatchTopic("orders", oneByOne(fails), WithBatch(2, time.Hour), WithRetry(), WithDLQ("dlq")))
		k.Append(traced(1), traced(2))
		synctest.Sleep(0)

		want, batches := []trace.TraceID{traceID(1), traceID(2)}, spans.Named("process orders")
		require.Len(t, batches, 1)
		require.Equal(t, want, mapped(batches[0].Links(), func(l sdktrace.Link) trace.TraceID { return l.SpanContext.TraceID() }))
		require.Equal(t, int64(2), attributesOf(batches[0].Attributes())["messaging.batch.message_count"])
		require.Equal(t, want, mapped(spans.Named("send dlq"), func(s sdktrace.ReadOnlySpan) trace.TraceID { return s.SpanContext().TraceID() }))
		for i, dead := range k.Records("dlq", 0) {
			require.Contains(t, headersOf(dead)["traceparent"], want[i].String())
		}
	})
}

func TestOnlyTracingTouchesTraceHeaders(t *testing.T) {
	bubble(t, func(t *testing.T) {
		k := newKafka(t, newMetricBook().Option(), WithPropagator(propagation.TraceContext{})).Start(NewTopic("orders", fails, WithRetry(), WithDLQ("dlq")))
		k.Append(traced(1), Message{Topic: "orders"})
		synctest.Sleep(0)
		require.Equal(t, traced(1).Headers, userHeaders(k.Records("dlq", 0)[0]))
		require.Empty(t, userHeaders(k.Records("dlq", 0)[1]))
	})
}

func TestAGivenPropagatorReplacesTheDefault(t *testing.T) {
	bubble(t, func(t *testing.T) {
		spans := newSpanBook()
		k := newKafka(t, spans.Option(), WithPropagator(propagation.Baggage{})).Start(NewTopic("orders", fails, WithRetry(), WithDLQ("dlq")))
		k.Append(traced(1))
		synctest.Sleep(0)
		require.False(t, spans.Named("process orders")[0].Parent().IsValid())
		require.ElementsMatch(t, traced(1).Headers, userHeaders(k.Records("dlq", 0)[0]))
	})
}

// It sets a global, and so is not parallel.
func TestTheGlobalTracerProviderIsLookedUpAtRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		otel.SetTracerProvider(noop.NewTracerProvider())
		defer otel.SetTracerProvider(noop.NewTracerProvider())
		spans, k := newSpanBook(), newKafka(t, WithTracing())
		otel.SetTracerProvider(spans.provider)
		k.Start(NewTopic("orders", succeeds)).Produce("orders", "order")
		require.Len(t, spans.Ended(), 1)
	})
}

func TestATraceRunsUnbrokenThroughParking(t *testing.T) {
	t.Parallel()
	for name, msg := range map[string]Message{"with a trace of its own": traced(1), "with none": {Topic: "orders"}} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				spans := newSpanBook()
				k := newKafka(t, spans.Option()).Start(NewTopic("orders", fails, WithRetry(parks(2, time.Minute)), WithDLQ("dlq")))
				k.Append(msg)
				synctest.Sleep(time.Second)
				k.Rebalance()
				synctest.Sleep(time.Hour)

				all := append(spans.Named("process orders"), spans.Named("send dlq")...)
				outcomes := mapped(all, func(s sdktrace.ReadOnlySpan) any { return attributesOf(s.Attributes())["shunt.outcome"] })
				require.Equal(t, []any{"parked", "parked", "dlq", nil}, outcomes)
				for i, span := range all[1:] {
					require.Equal(t, all[0].SpanContext().TraceID(), span.SpanContext().TraceID())
					require.Equal(t, all[i].SpanContext().SpanID(), span.Parent().SpanID())
				}
			})
		})
	}
}
