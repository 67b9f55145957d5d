package group

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/cluster"
	"github.com/shunt/shunt/internal/pace"
)

// insist paces the rebalances that are asked for while one difference lasts, as a strategy may mean to leave it.
var insist = pace.Backoff{Initial: 2 * time.Second, Max: time.Hour, Multiplier: 4, Jitter: 0.2}

// An auditor has the group rebalance when its assignment differs from the member's subscription.
// Kafka gives a static member its old partitions back whatever it now subscribes to, and leaves
// new partitions to the group's leader, which may look rarely or never.
type auditor struct {
	m *Member

	// The member, in its generation, and the sizes of its topics when all was last found in order.
	self  cluster.Identity
	sizes map[string]int

	difference string
	tries      int
	notBefore  time.Time
}

func newAuditor(m *Member) *auditor { return &auditor{m: m} }

func (a *auditor) audit() {
	m := a.m
	sess, _ := m.current()
	if sess == nil || sess.Context().Err() != nil {
		return
	}
	self, sizes := m.identity(sess), map[string]int{}
	for _, name := range m.names {
		if topic := m.topics.get(name); topic.err == nil && topic.life != nil {
			sizes[name] = len(topic.leaders)
		}
	}
	if self == a.self && maps.Equal(sizes, a.sizes) {
		return
	}
	group, err := m.admin.DescribeGroup(m.Group)
	if err != nil || group.State != "Stable" || group.Members[self.ID] == nil {
		return
	}
	difference := differs(group, self.ID, m.names, sizes)
	if difference != a.difference {
		a.difference, a.tries, a.notBefore = difference, 0, time.Time{}
	}
	if difference == "" {
		a.self, a.sizes = self, sizes
	} else if time.Now().After(a.notBefore) {
		a.rebalance(group.Protocol)
	}
}

func (a *auditor) rebalance(protocol string) {
	m := a.m
	m.Log.Info("assignment differs from the subscription; starting a rebalance", "group", m.Group, "difference", a.difference)
	if a.tries > 0 {
		m.Log.Warn("the last rebalance did not put the assignment right", "group", m.Group, "difference", a.difference)
	}
	if err := m.admin.Rebalance(m.Group, protocol); err != nil {
		m.Log.Warn("could not start a rebalance; retrying", "group", m.Group, "error", err)
		a.notBefore = time.Now().Add(insist.Initial)
		return
	}
	a.tries++
	a.notBefore = time.Now().Add(insist.Wait(a.tries))
}

// differs names the first difference between a group's assignment and what one member subscribes
// to, or returns "". sizes holds the partition counts of those of its topics that exist.
func differs(group *sarama.GroupDescription, self string, topics []string, sizes map[string]int) string {
	owned := map[cluster.Partition]bool{}
	for id, member := range group.Members {
		assignment, err := member.GetMemberAssignment()
		if err != nil {
			return "" // another client's format says nothing here
		}
		if assignment == nil {
			assignment = new(sarama.ConsumerGroupMemberAssignment)
		}
		for _, topic := range slices.Sorted(maps.Keys(assignment.Topics)) {
			for _, partition := range assignment.Topics[topic] {
				p := cluster.Partition{Topic: topic, ID: partition}
				size, exists := sizes[topic]
				if id == self && (!slices.Contains(topics, topic) || exists && int(partition) >= size) {
					return fmt.Sprintf("%s is assigned and not subscribed to", p)
				}
				owned[p] = true
			}
		}
		// Between the two rounds of a cooperative rebalance, a partition on the move is nobody's.
		if meta, err := member.GetMemberMetadata(); err == nil && meta != nil {
			for _, held := range meta.OwnedPartitions {
				for _, partition := range held.Partitions {
					owned[cluster.Partition{Topic: held.Topic, ID: partition}] = true
				}
			}
		}
	}
	for _, topic := range topics {
		for id := range int32(sizes[topic]) {
			if p := (cluster.Partition{Topic: topic, ID: id}); !owned[p] {
				return fmt.Sprintf("%s is assigned to no member", p)
			}
		}
	}
	return ""
}
