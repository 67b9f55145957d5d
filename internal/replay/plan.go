// Package replay feeds a topic's dead letters and recorded drops to the engine, and keeps the progress.
package replay

import (
	"context"
	"log/slog"
	"slices"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/cluster"
	"github.com/shunt/shunt/internal/offsets"
	"github.com/shunt/shunt/internal/progress"
)

// Sources say where the messages that a group gave up on can be.
type Sources struct {
	Group    string
	Topic    string   // the registered topic
	Consumed []string // it and its retry topics, which may have drops
	DLQ      string   // may be empty
}

// A Task is what is left to replay in one partition.
type Task struct {
	Partition cluster.Partition
	TopicID   sarama.Uuid // of the topic that the offsets belong to
	DLQ       bool
	// Progress is what is to be stored. Its set holds the offsets to read, all still in the log. Its pages are those stored now.
	Progress offsets.Commit
	Gone     int64 // offsets that awaited replay and have left the log
	Merged   bool  // its list of drops has taken in records that were not dropped
	Resumed  bool  // an earlier run has stored progress
}

// Plan returns the tasks of each topic, as things stand now.
func (s Sources) Plan(ctx context.Context, client Cluster, log *slog.Logger) (tasks []Task, err error) {
	topics := s.Consumed
	if s.DLQ != "" {
		topics = append(slices.Clip(topics), s.DLQ)
	}
	partitions, err := client.Describe(topics...)
	if err != nil {
		return nil, err
	}
	err = client.Retry(ctx, func() (err error) {
		tasks, err = s.plan(client, partitions, log)
		return err
	})
	return tasks, err
}

func (s Sources) plan(client Cluster, partitions []cluster.Partition, log *slog.Logger) ([]Task, error) {
	// A topic's commits are deleted with it. So its ID is read before them, and is the older if they differ.
	ids := map[string]sarama.Uuid{}
	for _, p := range partitions {
		if _, known := ids[p.Topic]; !known {
			id, err := client.TopicID(p.Topic)
			if err != nil {
				return nil, err
			}
			ids[p.Topic] = id
		}
	}
	// Progress comes before drops: a live router sheds what it says, and a replay beside this one adds to it.
	stored, err := progress.Load(client, offsets.ProgressGroup(s.Group, s.Topic), partitions, log)
	if err != nil {
		return nil, err
	}
	consumed := slices.DeleteFunc(slices.Clone(partitions), func(p cluster.Partition) bool { return p.Topic == s.DLQ })
	drops, err := client.Commits(s.Group, consumed, log)
	if err != nil {
		return nil, err
	}
	starts, err := client.Offsets(partitions, sarama.OffsetOldest)
	if err != nil {
		return nil, err
	}
	ends, err := client.Offsets(partitions, sarama.OffsetNewest)
	if err != nil {
		return nil, err
	}
	realEnds, err := client.Ends(partitions)
	if err != nil {
		return nil, err
	}

	var tasks []Task
	for _, p := range partitions {
		wanted, done := offsets.Commit{Offset: drops[p].Offset, ID: drops[p].ID, Set: drops[p].Set}, stored[p]
		if p.Topic == s.DLQ {
			wanted, done = deadLetters(done, starts[p], ends[p])
		}
		if wanted.Offset > realEnds[p] {
			continue // the drops are another log's, and the group reads this one from its start
		}
		// Drops can lie past the end, where the group reads uncommitted records and this client does not.
		wanted.Offset = min(wanted.Offset, ends[p])
		left := wanted.Set.Below(wanted.Offset).Minus(done.Replayed(wanted.ID))
		if len(left) == 0 {
			continue
		}
		wanted.Set = left.From(starts[p])
		wanted.Pages = stored[p].Pages
		tasks = append(tasks, Task{
			Partition: p, TopicID: ids[p.Topic], DLQ: p.Topic == s.DLQ, Progress: wanted, Gone: left.Count() - wanted.Set.Count(),
			Merged: drops[p].Merged, Resumed: stored[p].ID != 0,
		})
	}
	return tasks, nil
}

// deadLetters returns the offsets of a DLQ's partition that may await replay, and the progress that applies to them.
func deadLetters(progress offsets.Commit, start, end int64) (wanted, done offsets.Commit) {
	if progress.ID == offsets.WholeLog && progress.Offset <= end {
		// What has left the log since an earlier run was missed. With no such run, nobody knows whose it was.
		start, done = 0, progress
	}
	return offsets.Commit{Offset: end, ID: offsets.WholeLog, Set: offsets.Span(start, end)}, done
}
