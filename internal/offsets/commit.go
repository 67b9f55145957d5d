package offsets

import "slices"

// A Commit is a group's committed offset for a partition, with the list in its metadata.
// The zero Commit stands for none.
//
// In an application's group the list holds the dropped records. In a progress group it holds
// those below Offset that still await a successful replay.
type Commit struct {
	Offset int64
	List
}

// Metadata returns what is stored with the offset, in at most limit bytes or else with just one range.
func (c Commit) Metadata(limit int) string {
	if c.ID == 0 && len(c.Set) == 0 {
		return ""
	}
	return c.Fit(min(limit, MaxList)).encode()
}

// Equal reports whether c and d say the same.
func (c Commit) Equal(d Commit) bool {
	return c.Offset == d.Offset && c.ID == d.ID && slices.Equal(c.Set, d.Set)
}

// ProgressGroup names the group that holds the progress of replaying topic for group.
func ProgressGroup(group, topic string) string { return group + ".shunt-replay." + topic }

// Replayed returns the offsets of the list with the given ID that the progress in c is done with.
// A DLQ, all of whose records are wanted, has the ID WholeLog.
func (c Commit) Replayed(id uint32) Set {
	if c.ID != id {
		return nil
	}
	return Span(0, c.Offset).Minus(c.Set)
}

// WholeLog is the ID in the progress of replaying a DLQ. Empty metadata has another, so a commit
// that some other program made is never taken for progress.
const WholeLog = 1
