package telemetry

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/metric"
)

// A Backlog is how far behind one partition is.
type Backlog struct {
	Topic  string // the registered one
	Lag    int64
	Oldest time.Duration
	Hold   string // empty for none

	Parks              bool // its chain does
	Parked, ParkedKeys int64
	OldestParked       time.Duration
}

// A source is one router's part of its group's gauges.
type source struct {
	meter    *Meter
	backlogs func() []Backlog
}

// sources holds those of the whole process. Of two values for one series a gauge keeps the last,
// so routers of one group that share a provider each report the sum of all.
var sources struct {
	sync.Mutex
	all []*source
}

// Observe feeds the gauges from backlogs until stop is called. Each of holds has a series, also at 0.
func (m *Meter) Observe(backlogs func() []Backlog, holds []string) (stop func() error, err error) {
	if m == nil {
		return func() error { return nil }, nil
	}
	own := &source{m, backlogs}
	registration, err := m.meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		m.observe(o, own.withPeers(), holds)
		return nil
	}, m.lag, m.age, m.held, m.parked, m.parkedKeys, m.parkedAge)
	if err != nil {
		return nil, fmt.Errorf("register gauges: %w", err)
	}
	sources.Lock()
	defer sources.Unlock()
	sources.all = append(sources.all, own)
	return func() error {
		own.remove()
		return registration.Unregister()
	}, nil
}

func (s *source) remove() {
	sources.Lock()
	defer sources.Unlock()
	sources.all = slices.DeleteFunc(sources.all, func(other *source) bool { return other == s })
}

// withPeers returns the backlogs of s and of the sources that write to the same series.
func (s *source) withPeers() []Backlog {
	sources.Lock()
	others := slices.Clone(sources.all)
	sources.Unlock()
	backlogs := s.backlogs()
	if !reflect.ValueOf(s.meter.provider).Comparable() {
		return backlogs
	}
	for _, other := range others {
		if other != s && other.meter.group == s.meter.group && other.meter.provider == s.meter.provider {
			backlogs = append(backlogs, other.backlogs()...)
		}
	}
	return backlogs
}

func (m *Meter) observe(o metric.Observer, backlogs []Backlog, holds []string) {
	sums, held := map[string]Backlog{}, map[Backlog]int64{}
	for _, b := range backlogs {
		sum := sums[b.Topic]
		sums[b.Topic] = Backlog{
			Lag: sum.Lag + b.Lag, Oldest: max(sum.Oldest, b.Oldest), Parks: sum.Parks || b.Parks,
			Parked: sum.Parked + b.Parked, ParkedKeys: sum.ParkedKeys + b.ParkedKeys, OldestParked: max(sum.OldestParked, b.OldestParked),
		}
		held[Backlog{Topic: b.Topic, Hold: b.Hold}]++
	}
	for topic, sum := range sums {
		o.ObserveInt64(m.lag, sum.Lag, m.attributes(topic))
		o.ObserveFloat64(m.age, sum.Oldest.Seconds(), m.attributes(topic))
		if sum.Parks {
			o.ObserveInt64(m.parked, sum.Parked, m.attributes(topic))
			o.ObserveInt64(m.parkedKeys, sum.ParkedKeys, m.attributes(topic))
			o.ObserveFloat64(m.parkedAge, sum.OldestParked.Seconds(), m.attributes(topic))
		}
		for _, hold := range holds {
			o.ObserveInt64(m.held, held[Backlog{Topic: topic, Hold: hold}], m.attributes(topic, keyHold.String(hold)))
		}
	}
}
