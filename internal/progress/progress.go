// Package progress stores how far the replays of a topic have come, in the commits of groups that have no members.
//
// A partition's progress is one commit, its head, for as long as the list of what is left fits there. Beyond that the
// head lists one range, and names pages: commits of further groups, which say what is done within that range.
// A page is written before the head that names it, and never while a head does. So a crash loses no earlier save,
// and whatever is missing makes a replay repeat messages, and not miss any.
package progress

import (
	"cmp"
	"fmt"
	"iter"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/shunt/shunt/internal/cluster"
	"github.com/shunt/shunt/internal/offsets"
)

// A Cluster is what progress needs of a cluster.Client.
type Cluster interface {
	Load(group string, partitions []cluster.Partition) (map[cluster.Partition]cluster.Stored, error)
	Store(group string, commits map[cluster.Partition]cluster.Stored) error
	MayStore(group, topic string) error
	MetadataLimit() int
}

// pageGroup names the group of a page. No topic's name has a tilde.
func pageGroup(group string, number int64) string { return fmt.Sprintf("%s~%d", group, number) }

// Load returns the progress that a progress group has for some partitions, with all that its pages say.
func Load(client Cluster, group string, partitions []cluster.Partition, log *slog.Logger) (map[cluster.Partition]offsets.Commit, error) {
	const tries = 5
	stored, err := client.Load(group, partitions)
	for try := 1; err == nil; try++ {
		heads, before := cluster.Decode(group, stored, log), stored
		var missing int
		if missing, err = addPages(client, group, heads); err != nil {
			break
		}
		if len(pagesOf(heads)) > 0 { // a replay may have used them again meanwhile
			stored, err = client.Load(group, partitions)
		}
		if err == nil && (maps.Equal(stored, before) || try == tries) {
			if missing > 0 {
				log.Warn("part of the progress is gone; messages that were dealt with await replay again", "group", group, "pages", missing)
			}
			return heads, nil
		}
	}
	return nil, err
}

// addPages takes off the list of each head what its pages say is done. It returns how many of those are missing.
func addPages(client Cluster, group string, heads map[cluster.Partition]offsets.Commit) (missing int, err error) {
	done := map[cluster.Partition][]offsets.Set{}
	for number, partitions := range pagesOf(heads) {
		stored, err := client.Load(pageGroup(group, number), partitions)
		if err != nil {
			return 0, err
		}
		pages := cluster.Decode(group, stored, nil)
		for _, p := range partitions {
			if page := pages[p]; page.ID == heads[p].ID && len(page.Done) > 0 {
				done[p] = append(done[p], page.Done)
			} else {
				missing++
			}
		}
	}
	for p, sets := range done {
		head := heads[p]
		head.Set = head.Set.Minus(offsets.UnionOf(sets))
		heads[p] = head
	}
	return missing, nil
}

// pagesOf returns, by the number of a page, the partitions that have it.
func pagesOf(heads map[cluster.Partition]offsets.Commit) map[int64][]cluster.Partition {
	pages := map[int64][]cluster.Partition{}
	for p, head := range heads {
		for number := range numbers(head.Pages) {
			pages[number] = append(pages[number], p)
		}
	}
	return pages
}

func numbers(set offsets.Set) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		for _, r := range set.Below(maxPages) {
			for n := r.From; n < r.To && yield(n); n++ { //nolint:revive // yield does the work
			}
		}
	}
}

// UntouchedFor is how long a head must stand still before a member takes it for that of no running replay, and renews it.
const UntouchedFor = 5 * time.Second

// Renew commits the given heads again, and their pages, so that Kafka's retention of offsets starts anew for them.
// A commit has no compare-and-set. So it leaves a head that has changed, as a replay has just renewed that.
func Renew(client Cluster, group string, heads map[cluster.Partition]cluster.Stored) (pagesErr error) {
	if len(heads) == 0 {
		return nil
	}
	for number, partitions := range pagesOf(cluster.Decode(group, heads, nil)) {
		pages, err := client.Load(pageGroup(group, number), partitions)
		if err == nil {
			err = client.Store(pageGroup(group, number), pages)
		}
		if pagesErr = err; err != nil {
			break // the heads are worth keeping without them
		}
	}
	now, err := client.Load(group, slices.Collect(maps.Keys(heads)))
	if err != nil {
		return err
	}
	maps.DeleteFunc(now, func(p cluster.Partition, head cluster.Stored) bool { return head != heads[p] })
	return cmp.Or(client.Store(group, now), pagesErr)
}

// MaySeePages returns the error that reading a page would.
func MaySeePages(client Cluster, group string) error {
	_, err := client.Load(pageGroup(group, 0), nil)
	return err
}
