package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/cluster"
	"github.com/shunt/shunt/internal/header"
	"github.com/shunt/shunt/internal/offsets"
	"github.com/shunt/shunt/internal/replay"
)

// smallLag is a lag that is counted by reading it, as it may be nothing but transaction markers.
const smallLag = 100

// A backlog is what a group has yet to do on one topic.
type backlog struct {
	topic               string
	role                role
	lag, overdue, drops int64
	late                time.Duration // of the oldest overdue record
	parked, parkedKeys  int64
	parkingTopic        string
	fronts              []front
}

// members returns how many members group has, and the topics that they subscribe to.
// A retry topic has no commit until its first delay is over.
func (s *session) members(ctx context.Context, group string) (n int, topics []string, err error) {
	admin, err := s.client.Admin()
	if err != nil {
		return 0, nil, err
	}
	var described []*sarama.GroupDescription
	err = s.client.Retry(ctx, func() (err error) {
		described, err = admin.DescribeConsumerGroups([]string{group})
		if err == nil && len(described) == 1 && described[0].Err != sarama.ErrNoError {
			err = described[0].Err
		}
		if errors.Is(err, sarama.ErrGroupIDNotFound) {
			return nil
		}
		return err
	})
	if err != nil {
		return 0, nil, fmt.Errorf("describe group %q: %w", group, s.client.Explain(err))
	}
	for _, d := range described {
		for _, member := range d.Members {
			if meta, err := member.GetMemberMetadata(); err == nil && meta != nil {
				topics = append(topics, meta.Topics...)
			}
			n++
		}
	}
	return n, topics, nil
}

// backlogs returns those of the given topics and of the ones that group has commits for,
// each main topic before its retry topics.
func (s *session) backlogs(ctx context.Context, group string, topics []string) ([]*backlog, error) {
	commits, err := s.commits(ctx, group)
	if err != nil {
		return nil, err
	}
	for p := range commits {
		topics = append(topics, p.Topic)
	}
	if len(topics) == 0 {
		return nil, errNoGroup(group)
	}
	slices.Sort(topics)
	var backlogs []*backlog
	for _, topic := range slices.Compact(topics) {
		b, err := s.backlog(ctx, group, topic, commits)
		if err != nil {
			return nil, err
		}
		backlogs = append(backlogs, b)
	}
	slices.SortStableFunc(backlogs, func(a, b *backlog) int {
		return cmp.Or(cmp.Compare(a.role.owner(a.topic), b.role.owner(b.topic)), cmp.Compare(a.role.topic, b.role.topic))
	})
	return backlogs, nil
}

func (s *session) backlog(ctx context.Context, group, topic string, commits map[cluster.Partition]offsets.Commit) (b *backlog, err error) {
	b = &backlog{topic: topic}
	if b.role, err = s.roleIn(ctx, group, topic, commits); err != nil {
		return nil, err
	}
	extents, err := s.extents(ctx, topic, sarama.OffsetOldest)
	if err != nil {
		return nil, err
	}
	now, dropped := time.Now(), false
	for _, e := range extents {
		commit := commits[e.Partition]
		dropped = dropped || len(commit.Set) > 0
		behind, before := e.set().From(commit.Offset).Minus(commit.Finished.All()), b.lag
		if n := behind.Count(); b.role.kind == unknownTopic || b.role.kind != retryTopic && n > smallLag {
			b.lag += n
		} else if err := s.each(ctx, e.Partition, behind, func(rec *sarama.ConsumerMessage) { b.add(rec, now) }); cluster.Denied(err) {
			b.lag += n
		} else if err != nil {
			return nil, err
		}
		if err := s.addFronts(ctx, b, group, e, commit, b.lag-before); err != nil {
			return nil, err
		}
	}
	if !dropped {
		return b, nil
	}
	tasks, err := replay.Sources{Group: group, Topic: b.role.owner(topic), Consumed: []string{topic}}.Plan(ctx, s.client, s.logger())
	for _, task := range tasks {
		b.drops += task.Progress.Set.Count()
	}
	return b, err
}

func (b *backlog) add(rec *sarama.ConsumerMessage, now time.Time) {
	if b.lag++; b.role.kind != retryTopic {
		return
	}
	due := header.NotBefore(rec.Headers)
	if due.After(now) {
		return
	}
	if due.IsZero() {
		due = rec.Timestamp // it was to run at once
	}
	b.overdue, b.late = b.overdue+1, max(b.late, now.Sub(due))
}
