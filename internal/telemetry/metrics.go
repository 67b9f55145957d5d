package telemetry

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

// A Meter holds the router's instruments. A nil Meter records nothing.
type Meter struct {
	provider  metric.MeterProvider
	group     string
	meter     metric.Meter
	missed    metric.Int64Counter
	processed metric.Int64Counter
	duration  metric.Float64Histogram
	published metric.Int64Counter
	inflight  metric.Int64UpDownCounter
	lag       metric.Int64ObservableGauge
	age       metric.Float64ObservableGauge
	held      metric.Int64ObservableGauge

	parked     metric.Int64ObservableGauge
	parkedKeys metric.Int64ObservableGauge
	parkedAge  metric.Float64ObservableGauge
}

// NewMeter makes the instruments of a router in the given consumer group.
func NewMeter(provider metric.MeterProvider, group string) (*Meter, error) {
	m := &Meter{provider: provider, group: group, meter: provider.Meter(Scope)}
	var errs [11]error
	m.processed, errs[0] = m.meter.Int64Counter("shunt.messages.processed",
		metric.WithUnit("{message}"), metric.WithDescription("Finished deliveries."))
	m.duration, errs[1] = m.meter.Float64Histogram("shunt.handler.duration",
		metric.WithUnit("s"), metric.WithDescription("Time taken by one handler call."),
		metric.WithExplicitBucketBoundaries(.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60))
	m.published, errs[2] = m.meter.Int64Counter("shunt.messages.published",
		metric.WithUnit("{message}"), metric.WithDescription("Publishes to retry topics, parking topics and DLQs."))
	m.inflight, errs[3] = m.meter.Int64UpDownCounter("shunt.messages.inflight",
		metric.WithUnit("{message}"), metric.WithDescription("Deliveries that hold a worker slot."))
	m.lag, errs[4] = m.meter.Int64ObservableGauge("shunt.consumer.lag",
		metric.WithUnit("{message}"), metric.WithDescription("Records that are due and not settled."))
	m.age, errs[5] = m.meter.Float64ObservableGauge("shunt.messages.oldest_age",
		metric.WithUnit("s"), metric.WithDescription("Age of the oldest record that is due and not settled."))
	m.held, errs[6] = m.meter.Int64ObservableGauge("shunt.partitions.held",
		metric.WithUnit("{partition}"), metric.WithDescription("Partitions that are held, by the reason."))
	m.missed, errs[7] = m.meter.Int64Counter("shunt.messages.missed",
		metric.WithUnit("{message}"), metric.WithDescription("Offsets that left the log from under the group."))
	m.parked, errs[8] = m.meter.Int64ObservableGauge("shunt.parked.messages",
		metric.WithUnit("{message}"), metric.WithDescription("Messages that are parked."))
	m.parkedKeys, errs[9] = m.meter.Int64ObservableGauge("shunt.parked.keys",
		metric.WithUnit("{key}"), metric.WithDescription("Keys that have parked messages."))
	m.parkedAge, errs[10] = m.meter.Float64ObservableGauge("shunt.parked.oldest_age",
		metric.WithUnit("s"), metric.WithDescription("Time since the oldest parked message was parked."))
	if err := errors.Join(errs[:]...); err != nil {
		return nil, fmt.Errorf("create instruments: %w", err)
	}
	return m, nil
}

// Metrics records the measurements of one registered topic. Its attribute sets are built once,
// so that recording allocates nothing. A nil Metrics records nothing.
type Metrics struct {
	meter     *Meter
	topic     []metric.AddOption
	outcomes  map[string][]metric.AddOption
	attempts  [2][]metric.RecordOption // by error flag
	publishes map[publish][]metric.AddOption
	losses    map[Loss][]metric.AddOption
}

// A Destination is a kind of topic that a router publishes to.
type Destination string

// The destinations.
const (
	ToRetry   Destination = "retry"
	ToParking Destination = "park"
	ToDLQ     Destination = "dlq"
)

type publish struct {
	to     Destination
	failed bool
}

// Topic returns the metrics of a registered topic whose deliveries can have these outcomes. Each series
// starts at 0 here: one that appeared with its first event would hide that event from a rate or an increase.
func (m *Meter) Topic(name string, outcomes []string) *Metrics {
	if m == nil {
		return nil
	}
	with := func(attrs ...attribute.KeyValue) metric.MeasurementOption { return m.attributes(name, attrs...) }
	started := func(counter metric.Int64Counter, attrs ...attribute.KeyValue) []metric.AddOption {
		options := []metric.AddOption{with(attrs...)}
		counter.Add(context.Background(), 0, options...)
		return options
	}
	t := &Metrics{
		meter:     m,
		topic:     []metric.AddOption{with()},
		outcomes:  map[string][]metric.AddOption{},
		attempts:  [2][]metric.RecordOption{{with(keyError.Bool(false))}, {with(keyError.Bool(true))}},
		publishes: map[publish][]metric.AddOption{},
		losses:    map[Loss][]metric.AddOption{},
	}
	for _, o := range outcomes {
		t.outcomes[o] = started(m.processed, keyOutcome.String(o))
	}
	for _, to := range []Destination{ToRetry, ToParking, ToDLQ} {
		for _, failed := range []bool{false, true} {
			t.publishes[publish{to, failed}] = started(m.published, keyKind.String(string(to)), keyError.Bool(failed))
		}
	}
	for _, why := range []Loss{Expired, Truncated, Recreated} {
		t.losses[why] = started(m.missed, keyReason.String(string(why)))
	}
	return t
}

// attributes returns attrs with those that every measurement has.
func (m *Meter) attributes(topic string, attrs ...attribute.KeyValue) metric.MeasurementOption {
	return metric.WithAttributeSet(attribute.NewSet(append(attrs, keyDestination.String(topic), keyGroup.String(m.group))...))
}

// Missed counts offsets that left the log.
func (t *Metrics) Missed(why Loss, n int64) {
	if t != nil {
		t.meter.missed.Add(context.Background(), n, t.losses[why]...)
	}
}

// Processed counts n finished deliveries.
func (t *Metrics) Processed(outcome string, n int) {
	if t != nil {
		t.meter.processed.Add(context.Background(), int64(n), t.outcomes[outcome]...)
	}
}

// Attempted records one handler call. A span in ctx can become its exemplar.
func (t *Metrics) Attempted(ctx context.Context, took time.Duration, failed bool) {
	if t == nil {
		return
	}
	attrs := t.attempts[0]
	if failed {
		attrs = t.attempts[1]
	}
	t.meter.duration.Record(ctx, took.Seconds(), attrs...)
}

// Published counts n publishes.
func (t *Metrics) Published(to Destination, n int, failed bool) {
	if t != nil && n > 0 {
		t.meter.published.Add(context.Background(), int64(n), t.publishes[publish{to, failed}]...)
	}
}

// InFlight changes the number of deliveries that hold a slot.
func (t *Metrics) InFlight(delta int) {
	if t != nil && delta != 0 {
		t.meter.inflight.Add(context.Background(), int64(delta), t.topic...)
	}
}
