package main

import (
	"cmp"
	"context"
	"slices"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/cluster"
	"github.com/shunt/shunt/internal/header"
)

// A role is what a topic is used for. Chains are in the application's code, so only records can tell.
type role struct {
	kind   kind
	origin // of the hops on a retry topic
}

type kind int

const (
	unknownTopic kind = iota // it is empty, or may not be read
	mainTopic
	retryTopic
	dlqTopic
	parkingTopic
)

// roleOf returns the role that most of the latest records of topic speak for. A few may be a
// replay's, or have headers that a handler copied from another message.
func (s *session) roleOf(ctx context.Context, topic string) (role, error) {
	const sampleSize = 64
	extents, err := s.extents(ctx, topic, sarama.OffsetOldest)
	if err != nil || len(extents) == 0 {
		return role{}, err
	}
	fullest := slices.MaxFunc(extents, func(a, b extent) int { return cmp.Compare(a.To-a.From, b.To-b.From) })
	var best role
	votes := map[role]int{}
	err = s.each(ctx, fullest.Partition, fullest.set().From(fullest.To-sampleSize), func(rec *sarama.ConsumerMessage) {
		vote := roleShownBy(rec)
		if votes[vote]++; votes[vote] >= votes[best] {
			best = vote
		}
	})
	if cluster.Denied(err) {
		s.note("Cannot tell whether %s is a retry topic, as this user may not read it.", topic)
		return role{}, nil
	}
	return best, err
}

func roleShownBy(rec *sarama.ConsumerMessage) role {
	meta := header.Read(rec, rec.Topic, "")
	switch {
	case meta.OriginalTopic == rec.Topic:
		return role{kind: mainTopic}
	case !meta.FailedAt.IsZero():
		return role{kind: dlqTopic}
	default:
		return role{retryTopic, origin{meta.Group, meta.OriginalTopic}}
	}
}

// owner returns the registered topic that topic, which has this role, is consumed for.
func (r role) owner(topic string) string { return cmp.Or(r.topic, topic) }
