package shunt

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/shunt/shunt/internal/engine"
)

// Pause starts no more handlers for a registered topic and its retry topics; those running finish.
// It works before Run and outlasts rebalances. The router stays in its group and keeps its partitions.
// It applies to this router only, and not to its replays.
func (r *Router) Pause(topic string) error { return r.setPaused(topic, true) }

// Resume undoes Pause.
func (r *Router) Resume(topic string) error { return r.setPaused(topic, false) }

func (r *Router) setPaused(topic string, paused bool) error {
	t, err := r.find(topic)
	if err == nil {
		t.lane.SetPaused(paused)
	}
	return err
}

func (r *Router) find(topic string) (*registered, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.registry.find(topic)
}

// Status is a snapshot of a router.
type Status struct {
	Group      string            `json:"group"`
	Member     bool              `json:"member"` // the router is in its group, a rebalance included
	MemberID   string            `json:"member_id,omitempty"`
	Paused     []string          `json:"paused"`     // registered topics
	Partitions []PartitionStatus `json:"partitions"` // this member's, by topic and partition
}

// PartitionStatus is a snapshot of one partition of a main or retry topic.
type PartitionStatus struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// Lag counts the records that are not settled, fetched or not, except retries that are not due.
	Lag     int64 `json:"lag"`
	Running int   `json:"running"` // messages in handlers
	Waiting int   `json:"waiting"` // messages fetched, and neither running nor settled
	// OldestAge is the age of the oldest unsettled message: since its timestamp, or on a retry
	// topic since it came due.
	OldestAge time.Duration `json:"oldest_age_ns"`
	// Drops counts the recorded drops. It is too high once their list has had to merge ranges.
	Drops int64  `json:"drops"`
	Held  Hold   `json:"held,omitempty"`
	Error string `json:"error,omitempty"` // behind the hold, if it has one
}

// A Hold is why a partition, or some of its messages, cannot move. It is empty if all can.
type Hold string

// The holds. Of several that apply, the first of these is reported.
const (
	HoldStuck          Hold = "handler stuck" // it has outlived its timeout or its canceled context
	HoldPaused         Hold = "paused"
	HoldPublishFailing Hold = "publish failing"
	HoldUnavailable    Hold = "unavailable"
	HoldBackoff        Hold = "backing off"
	HoldNotDue         Hold = "not due"
)

var holdOf = [...]Hold{
	engine.Stuck: HoldStuck, engine.Paused: HoldPaused, engine.PublishFailing: HoldPublishFailing,
	engine.Unavailable: HoldUnavailable, engine.BackingOff: HoldBackoff, engine.NotDue: HoldNotDue,
}

// Status returns a snapshot of the router. It does no I/O.
func (r *Router) Status() Status {
	status := Status{Group: r.group, Paused: []string{}, Partitions: []PartitionStatus{}}
	r.mu.Lock()
	x, topics := r.run, r.registry.topics
	r.mu.Unlock()
	for _, t := range topics {
		if t.lane.State().Paused {
			status.Paused = append(status.Paused, t.rules.Topic)
		}
	}
	if x == nil || x.member.Load() == nil {
		return status
	}

	id, claims := x.member.Load().Snapshot()
	status.Member, status.MemberID = id != "", id
	status.Partitions = slices.Grow(status.Partitions, len(claims))
	for at, p := range claims {
		s := p.Status()
		status.Partitions = append(status.Partitions, PartitionStatus{
			Topic: at.Topic, Partition: at.ID, Lag: s.Lag, Running: s.Running, Waiting: s.Waiting,
			OldestAge: s.OldestAge, Drops: s.Drops, Held: holdOf[s.Held], Error: s.Error,
		})
	}
	slices.SortFunc(status.Partitions, func(a, b PartitionStatus) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	return status
}

// StatusHandler serves Status as JSON, with 200 while the router is in its group and 503 otherwise.
// A pause or a dependency's outage is still 200. The body can hold handlers' error text.
func (r *Router) StatusHandler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		status := r.Status()
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Cache-Control", "no-store")
		if !status.Member {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_ = json.NewEncoder(w).Encode(status) // it fails only if the client has gone
	})
}
