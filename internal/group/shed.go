package group

import (
	"time"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/cluster"
	"github.com/shunt/shunt/internal/offsets"
)

// shedInterval is how often a member asks about its partitions that have drops.
const shedInterval = 2 * time.Second

// shed takes off the lists of drops what was replayed or has left the log. What fails is done next time.
func (m *Member) shed() {
	_, claims := m.Snapshot()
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
