package group

import (
	"fmt"

	"github.com/shunt/shunt/internal/engine"
	"github.com/shunt/shunt/internal/offsets"
	"github.com/shunt/shunt/internal/park"
)

// A strandedError says that there are parked messages which nobody would run.
type strandedError struct{ error }

// stranded returns an error if the route does not serve the parked messages that a partition's commit shows.
func stranded(partition fmt.Stringer, commit offsets.Commit, route *engine.Route) error {
	if commit.Parking.Messages == 0 || commit.Parking.Topic == route.Chain.Parking().Parking {
		return nil
	}
	return strandedError{fmt.Errorf(
		"%s has %d messages parked in topic %q, and its chain has no Park step for that topic; put the step back until they have settled",
		partition, commit.Parking.Messages, commit.Parking.Topic)}
}

// orphaned reports whether a journal is the group's, and of a partition that its topic no longer has.
func (m *Member) orphaned(journal string) bool {
	group, topic, partition := park.SplitName(journal)
	return group == m.Group && m.Routes[topic] != nil && int(partition) >= len(m.topics.get(topic).leaders)
}

// orphans returns an error if a topic was created anew without a partition whose messages are parked.
func orphans(topic, parking string, traces map[string]park.Trace) error {
	var messages int64
	var highest int32
	for name, trace := range traces {
		if trace.Messages() == 0 {
			continue
		}
		if _, of, partition := park.SplitName(name); of == topic {
			messages, highest = messages+trace.Messages(), max(highest, partition)
		}
	}
	if messages == 0 {
		return nil
	}
	return strandedError{fmt.Errorf("topic %q has lost partitions that have %d messages parked in topic %q; give it %d partitions again",
		topic, messages, parking, highest+1)}
}
