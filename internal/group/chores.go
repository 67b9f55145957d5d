package group

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/chain"
	"github.com/shunt/shunt/internal/cluster"
	"github.com/shunt/shunt/internal/engine"
	"github.com/shunt/shunt/internal/offsets"
)

// choreInterval is how often a member asks about its partitions that have drops or are not fetching.
const choreInterval = 2 * time.Second

// load starts p from its commit, unless that is past end. It never gives up:
// a mark made without the stored list of drops would erase it.
func (m *Member) load(ctx context.Context, id cluster.Partition, end int64, p *engine.Partition) {
	for try := 1; ; try++ {
		commits, err := m.admin.Lists(m.Group, []cluster.Partition{id}, m.Log)
		if err == nil {
			commit := commits[id]
			if commit.Offset > end {
				// The log was cut short of the commit, and is consumed again from its start.
				commit = offsets.Commit{}
			}
			p.Start(commit)
			return
		}
		if fatal(err) {
			m.fail(err)
		}
		if !chain.Reconnect.Sleep(ctx, try) {
			return
		}
		m.Log.Warn("could not read a partition's commit; retrying", "topic", id.Topic, "partition", id.ID, "error", err)
	}
}

// keepUp does the member's chores until it leaves. One that fails is simply done next time.
func (m *Member) keepUp() {
	ticker := time.NewTicker(choreInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			_, claims := m.Snapshot()
			m.trackEnds(claims)
			m.shed(claims)
		case <-m.ctx.Done():
			return
		}
	}
}

// trackEnds keeps the lag of partitions that are not fetching up to date.
func (m *Member) trackEnds(claims map[cluster.Partition]*engine.Partition) {
	parked := slices.DeleteFunc(slices.Collect(maps.Keys(claims)), func(id cluster.Partition) bool { return claims[id].Fetching() })
	ends, _ := m.admin.Offsets(parked, sarama.OffsetNewest)
	for id, end := range ends {
		claims[id].SetEnd(end)
	}
}

// shed takes off the lists of drops what was replayed or has left the log.
func (m *Member) shed(claims map[cluster.Partition]*engine.Partition) {
	drops := map[cluster.Partition]offsets.List{}
	byOwner := map[string][]cluster.Partition{}
	for id, p := range claims {
		if list := p.Drops(); len(list.Set) > 0 {
			drops[id] = list
			byOwner[m.Owners[id.Topic]] = append(byOwner[m.Owners[id.Topic]], id)
		}
	}
	for owner, ids := range byOwner {
		starts, _ := m.admin.Offsets(ids, sarama.OffsetOldest)
		progress, _ := m.admin.Lists(offsets.ProgressGroup(m.Group, owner), ids, nil)
		for _, id := range ids {
			list := drops[id]
			replayed := progress[id].Replayed(list.ID)
			expired := list.Set.Minus(replayed).Below(starts[id])
			if len(expired) > 0 {
				m.Log.Warn("dropped records have left the log and can no longer be replayed",
					"topic", id.Topic, "partition", id.ID, "count", expired.Count())
			}
			claims[id].Shed(list.ID, replayed.Union(expired))
		}
	}
}
