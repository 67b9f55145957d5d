package offsets

// Finished holds the offsets beyond a commit that are not to be delivered again. The two sets share none.
type Finished struct {
	Handled Set // or forwarded; it may take in offsets that hold nothing to deliver
	Dropped Set // they join the list of drops when the commit passes them
}

// All returns the offsets of both sets.
func (f Finished) All() Set { return f.Handled.Union(f.Dropped) }

func (f Finished) empty() bool { return len(f.Handled) == 0 && len(f.Dropped) == 0 }

func (f Finished) end() int64 { return max(f.Handled.End(), f.Dropped.End()) }

// encode returns as many of the lowest runs as fit in room bytes. A run is three numbers: one more than its
// distance from the end of the last, its length, and in a single bit whether it was dropped.
// Leaving out the highest keeps it true that a key's record is finished only if its earlier ones are.
func (f Finished) encode(base int64, room int) []byte {
	var w bitWriter
	for !f.empty() {
		from, dropped := &f.Handled, uint64(0)
		if len(f.Handled) == 0 || len(f.Dropped) > 0 && f.Dropped[0].From < f.Handled[0].From {
			from, dropped = &f.Dropped, 1
		}
		r := (*from)[0]
		if !w.run(r, base, 8*room-1) {
			break
		}
		w.write(dropped, 1)
		*from, base = (*from)[1:], r.To
	}
	return w.raw
}

func decodeFinished(raw []byte, base int64) (f Finished, ok bool) {
	for r := (bitReader{raw: raw}); r.more(); {
		run, hasRun := r.run(base)
		dropped, hasKind := r.read(1)
		if !hasRun || !hasKind {
			return Finished{}, false
		}
		if base = run.To; dropped == 1 {
			f.Dropped = f.Dropped.Extend(run)
		} else {
			f.Handled = f.Handled.Extend(run)
		}
	}
	return f, !f.empty()
}
