package offsets

import "strings"

// WholeLog is the ID in the progress of replaying a DLQ. Empty metadata has another, so a commit
// that some other program made is never taken for progress.
const WholeLog = 1

// GroupPrefix returns what the names of the memberless groups that serve group begin with. One prefixed ACL covers them all.
func GroupPrefix(group string) string { return group + ".shunt-replay." }

// ProgressGroup names the group that holds the progress of replaying topic for group.
func ProgressGroup(group, topic string) string { return GroupPrefix(group) + topic }

// Replayed returns the offsets of the list with the given ID that the progress in c is done with.
// A DLQ, all of whose records are wanted, has the ID WholeLog.
func (c Commit) Replayed(id uint32) Set {
	if c.ID != id {
		return nil
	}
	return Span(0, c.Offset).Minus(c.Set)
}

// Head returns the metadata of progress: all of c's list, and the numbers of its pages.
func (c Commit) Head() string {
	if len(c.Pages) == 0 {
		return c.encode()
	}
	return c.encode() + c.section(pagesSection, appendRanges(nil, c.Pages, 0))
}

// Padded returns metadata that says the same in size bytes, if it is shorter.
func Padded(metadata string, size int) string {
	return metadata + strings.Repeat(";", max(0, size-len(metadata)))
}

// Page returns the metadata of a commit at the first offset of done. It holds the first n ranges of done,
// which are as many as fit in limit bytes.
func Page(id uint32, done Set, limit int) (metadata string, n int) {
	c := Commit{Offset: done[0].From, ID: id}
	list := c.encode()
	var w bitWriter
	for end, room := c.Offset, 8*bodyRoom(doneSection, limit-len(list)); n < len(done) && w.run(done[n], end, room); n++ {
		end = done[n].To
	}
	return list + c.section(doneSection, w.raw), n
}

func decodeDone(raw []byte, end int64) (done Set, ok bool) {
	for r := (bitReader{raw: raw}); r.more(); end = done.End() {
		run, ok := r.run(end)
		if !ok {
			return nil, false
		}
		done = done.Extend(run)
	}
	return done, len(done) > 0
}
