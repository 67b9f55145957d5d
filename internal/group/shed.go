package group

import (
	"time"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/cluster"
	"github.com/shunt/shunt/internal/ledger"
	"github.com/shunt/shunt/internal/offsets"
)

// shedInterval is how often a member asks about its partitions that have drops.
const shedInterval = 2 * time.Second

// shed takes off the lists of drops what was replayed or has left the log. What fails is done next time.
func (m *Member) shed() {
	_, claims := m.current()
	drops, ledgers := map[cluster.Partition]offsets.List{}, map[cluster.Partition]*ledger.Ledger{}
	byOwner := map[string][]cluster.Partition{}
	for _, c := range claims {
		if list, l := c.marks.drops(); len(list.Set) > 0 {
			owner := m.Routes[c.id.Topic].Topic
			drops[c.id], ledgers[c.id], byOwner[owner] = list, l, append(byOwner[owner], c.id)
		}
	}
	for owner, ids := range byOwner {
		starts, _ := m.admin.Offsets(ids, sarama.OffsetOldest)
		progress, _ := m.admin.Commits(offsets.ProgressGroup(m.Group, owner), ids, nil)
		for _, id := range ids {
			list := drops[id]
			replayed := progress[id].Replayed(list.ID)
			expired := list.Set.Minus(replayed).Below(starts[id])
			if len(expired) > 0 {
				m.Log.Warn("dropped records have left the log and can no longer be replayed",
					"topic", id.Topic, "partition", id.ID, "count", expired.Count())
			}
			ledgers[id].Shed(list.ID, replayed.Union(expired))
		}
	}
}
