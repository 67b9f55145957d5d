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
	meter     metric.Meter
	processed metric.Int64Counter
	duration  metric.Float64Histogram
	published metric.Int64Counter
	inflight  metric.Int64UpDownCounter
	lag       metric.Int64ObservableGauge
	age       metric.Float64ObservableGauge
}

// NewMeter makes the instruments.
func NewMeter(provider metric.MeterProvider) (*Meter, error) {
	m := &Meter{meter: provider.Meter(Scope)}
	var errs [6]error
	m.processed, errs[0] = m.meter.Int64Counter("shunt.messages.processed",
		metric.WithUnit("{message}"), metric.WithDescription("Finished deliveries."))
	m.duration, errs[1] = m.meter.Float64Histogram("shunt.handler.duration",
		metric.WithUnit("s"), metric.WithDescription("Time taken by one handler call."),
		metric.WithExplicitBucketBoundaries(.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60))
	m.published, errs[2] = m.meter.Int64Counter("shunt.messages.published",
		metric.WithUnit("{message}"), metric.WithDescription("Publishes to retry topics and DLQs."))
	m.inflight, errs[3] = m.meter.Int64UpDownCounter("shunt.messages.inflight",
		metric.WithUnit("{message}"), metric.WithDescription("Deliveries that hold a worker slot."))
	m.lag, errs[4] = m.meter.Int64ObservableGauge("shunt.consumer.lag",
		metric.WithUnit("{message}"), metric.WithDescription("Records that are due and not settled."))
	m.age, errs[5] = m.meter.Float64ObservableGauge("shunt.messages.oldest_age",
		metric.WithUnit("s"), metric.WithDescription("Age of the oldest record that is due and not settled."))
	if err := errors.Join(errs[:]...); err != nil {
		return nil, fmt.Errorf("create instruments: %w", err)
	}
	return m, nil
}

// A Backlog is how far behind a topic is.
type Backlog struct {
	Lag    int64
	Oldest time.Duration
}

// Observe feeds the gauges from backlogs, by topic, until stop is called.
func (m *Meter) Observe(backlogs func() map[string]Backlog) (stop func() error, err error) {
	if m == nil {
		return func() error { return nil }, nil
	}
	registration, err := m.meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		for topic, b := range backlogs() {
			attrs := metric.WithAttributes(keyDestination.String(topic))
			o.ObserveInt64(m.lag, b.Lag, attrs)
			o.ObserveFloat64(m.age, b.Oldest.Seconds(), attrs)
		}
		return nil
	}, m.lag, m.age)
	if err != nil {
		return nil, fmt.Errorf("register gauges: %w", err)
	}
	return registration.Unregister, nil
}

// Metrics records the measurements of one registered topic. Its attribute sets are built once,
// so that recording allocates nothing. A nil Metrics records nothing.
type Metrics struct {
	meter     *Meter
	topic     []metric.AddOption
	outcomes  map[Outcome][]metric.AddOption
	attempts  [2][]metric.RecordOption // by error flag
	publishes map[publish][]metric.AddOption
}

type publish struct {
	outcome Outcome
	failed  bool
}

// Topic returns the metrics of a registered topic.
func (m *Meter) Topic(name string) *Metrics {
	if m == nil {
		return nil
	}
	with := func(attrs ...attribute.KeyValue) metric.MeasurementOption {
		return metric.WithAttributeSet(attribute.NewSet(append(attrs, keyDestination.String(name))...))
	}
	t := &Metrics{
		meter:     m,
		topic:     []metric.AddOption{with()},
		outcomes:  map[Outcome][]metric.AddOption{},
		attempts:  [2][]metric.RecordOption{{with(keyError.Bool(false))}, {with(keyError.Bool(true))}},
		publishes: map[publish][]metric.AddOption{},
	}
	for _, o := range []Outcome{Success, Retried, DeadLettered, Dropped, Redeliver, Canceled} {
		t.outcomes[o] = []metric.AddOption{with(keyOutcome.String(string(o)))}
	}
	for o, kind := range map[Outcome]string{Retried: "retry", DeadLettered: "dlq"} {
		for _, failed := range []bool{false, true} {
			t.publishes[publish{o, failed}] = []metric.AddOption{with(keyKind.String(kind), keyError.Bool(failed))}
		}
	}
	return t
}

// Processed counts n finished deliveries.
func (t *Metrics) Processed(outcome Outcome, n int) {
	if t != nil && n > 0 {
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

// Published counts a publish that is to end its delivery as Retried or DeadLettered.
func (t *Metrics) Published(outcome Outcome, failed bool) {
	if t != nil {
		t.meter.published.Add(context.Background(), 1, t.publishes[publish{outcome, failed}]...)
	}
}

// InFlight changes the number of deliveries that hold a slot.
func (t *Metrics) InFlight(delta int) {
	if t != nil && delta != 0 {
		t.meter.inflight.Add(context.Background(), int64(delta), t.topic...)
	}
}
