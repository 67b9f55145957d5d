package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/offsets"
)

// Offsets returns, for each partition, the first offset at or after a time in Unix milliseconds
// (-1 if there is none), or the one that sarama.OffsetOldest or sarama.OffsetNewest stands for.
// The newest is the end of what the client's isolation level may read.
func (c *Client) Offsets(partitions []Partition, at int64) (map[Partition]int64, error) {
	found := map[Partition]int64{}
	if len(partitions) == 0 {
		return found, nil
	}
	admin, err := c.Admin()
	if err != nil {
		return nil, err
	}
	query := map[string]map[int32]int64{}
	for _, p := range partitions {
		if query[p.Topic] == nil {
			query[p.Topic] = map[int32]int64{}
		}
		query[p.Topic][p.ID] = at
	}
	results, err := admin.ListOffsets(query, &sarama.ListOffsetsOptions{IsolationLevel: c.Config().Consumer.IsolationLevel})
	for _, p := range partitions {
		switch result := results[p.Topic][p.ID]; {
		case result == nil:
			err = fmt.Errorf("list the offsets of %s: %w", p, cmp.Or(c.Explain(err), sarama.ErrIncompleteResponse))
		case result.Err != nil && !errors.Is(result.Err, sarama.ErrNoError):
			err = fmt.Errorf("list the offsets of %s: %w", p, c.Explain(result.Err))
		default:
			found[p] = result.Offset
			continue
		}
		_ = c.RefreshMetadata(p.Topic) // so that the next call asks the right leader
		return nil, err
	}
	return found, nil
}

// A Commit is a group's committed offset for a partition.
type Commit struct {
	Offset   int64
	Metadata string
}

// Commits returns the commits that group has for the given partitions, or for all if they are nil.
func (c *Client) Commits(group string, partitions []Partition) (map[Partition]Commit, error) {
	var query map[string][]int32
	if partitions != nil {
		query = map[string][]int32{}
	}
	for _, p := range partitions {
		query[p.Topic] = append(query[p.Topic], p.ID)
	}
	admin, err := c.Admin()
	if err != nil {
		return nil, err
	}
	res, err := admin.ListConsumerGroupOffsets(group, query)
	commits := map[Partition]Commit{}
	if errors.Is(err, sarama.ErrGroupIDNotFound) {
		return commits, nil
	}
	if err != nil {
		_ = c.RefreshCoordinator(group)
		return nil, fmt.Errorf("read the commits of group %q: %w", group, c.Explain(err))
	}
	blocks := res.Blocks
	if len(res.Groups) > 0 {
		blocks = res.Groups[0].Blocks
	}
	for topic, byID := range blocks {
		for id, block := range byID {
			p := Partition{topic, id}
			if block.Err != sarama.ErrNoError {
				return nil, fmt.Errorf("read the commit of group %q for %s: %w", group, p, block.Err)
			}
			if block.Offset >= 0 {
				commits[p] = Commit{block.Offset, block.Metadata}
			}
		}
	}
	return commits, nil
}

// Lists is Commits with the metadata decoded. Metadata that is corrupt or another program's
// counts as none, with a warning if there is a log.
func (c *Client) Lists(group string, partitions []Partition, log *slog.Logger) (map[Partition]offsets.Commit, error) {
	commits, err := c.Commits(group, partitions)
	lists := make(map[Partition]offsets.Commit, len(commits))
	for p, commit := range commits {
		list, err := offsets.Decode(commit.Metadata)
		if err != nil && log != nil {
			log.Warn("ignoring commit metadata", "group", group, "topic", p.Topic, "partition", p.ID, "error", err)
		}
		lists[p] = offsets.Commit{Offset: commit.Offset, List: list}
	}
	return lists, err
}

// A Member is who commits. Only a group without members takes the commits of an Outsider.
type Member struct {
	ID         string
	Generation int32
	InstanceID string
}

// Outsider is not a member of the group.
var Outsider = Member{Generation: sarama.GroupGenerationUndefined}

// Commit stores commits for group in one request.
func (c *Client) Commit(group string, by Member, commits map[Partition]Commit) error {
	if len(commits) == 0 {
		return nil
	}
	req := sarama.NewOffsetCommitRequest(c.Config(), group)
	req.ConsumerID, req.ConsumerGroupGeneration, req.GroupInstanceId = by.ID, by.Generation, nil
	if by.InstanceID != "" {
		req.GroupInstanceId = &by.InstanceID
	}
	for p, commit := range commits {
		req.AddBlockWithLeaderEpoch(p.Topic, p.ID, commit.Offset, -1, 0, commit.Metadata)
	}
	if err := c.commit(group, req); err != nil {
		_ = c.RefreshCoordinator(group)
		return fmt.Errorf("commit for group %q: %w", group, c.Explain(err))
	}
	return nil
}

func (c *Client) commit(group string, req *sarama.OffsetCommitRequest) error {
	coordinator, err := c.Coordinator(group)
	if err != nil {
		return err
	}
	res, err := coordinator.CommitOffset(req)
	if err != nil {
		_ = coordinator.Close()
		return err
	}
	for topic, byID := range res.Errors {
		for id, err := range byID {
			if err != sarama.ErrNoError {
				return fmt.Errorf("%s: %w", Partition{topic, id}, err)
			}
		}
	}
	return nil
}
