package park

import (
	"context"
	"sync"

	"github.com/shunt/shunt/internal/produce"
)

// maxWrites bounds the writes of a batch, most of which can be barriers.
const maxWrites = 4096

// A batch is writes that are stored together or not at all, with their records.
type batch struct {
	writes  []write
	sent    []sent // for each of writes
	records []produce.Record
	bytes   []byte // that the records are cut from
}

// sent is what a write turned out to need.
type sent struct {
	as     writeKind // barrier for nothing
	record int       // its first in the batch
	state  *State
}

var batches = sync.Pool{New: func() any { return new(batch) }}

func (b *batch) reset() {
	clear(b.writes)
	clear(b.sent)
	clear(b.records)
	b.writes, b.sent, b.records, b.bytes = b.writes[:0], b.sent[:0], b.records[:0], b.bytes[:0]
	if cap(b.bytes) > 4*batchBytes {
		b.bytes = nil
	}
}

// add makes the records of w, from what its message is by now.
func (b *batch) add(w write, j *journal) {
	m, s := w.message, sent{as: w.needs(), record: len(b.records)}
	switch s.as {
	case put:
		if b.record(j.name, messageKind, m.seq, m.body.state, m.body.payload); m.noted {
			b.tombstone(j.name, noteKind, m.seq)
		}
		if m.storage == unwritten {
			m.storage = sending
		}
	case note:
		s.state, m.noted = m.body.state, true
		b.record(j.name, noteKind, m.seq, s.state, nil)
	case erase:
		if m.storage == sending || m.storage == stored {
			b.tombstone(j.name, messageKind, m.seq)
		}
		if m.noted {
			b.tombstone(j.name, noteKind, m.seq)
		}
	case fence:
		b.records = append(b.records, produce.Record{Key: fenceKey(j.name, j.Producer, j.Epoch)})
	case barrier:
	}
	b.writes, b.sent = append(b.writes, w), append(b.sent, s)
}

// needs returns what is left to do for w, now that its turn has come.
func (w write) needs() writeKind {
	switch m := w.message; {
	case m == nil, w.kind == erase:
		return w.kind
	case m.storage == erased, w.kind == note && m.storage == unwritten:
		return barrier
	case m.turn != retired:
		return w.kind
	case w.kind == note && m.body.state.Has(GivenUp):
		return erase // the tombstones of its key's later messages may be next, and must not be stored alone
	case w.result, w.tried:
		return barrier // its tombstone is on its way, or it has run from memory and needs no copy
	default:
		return put
	}
}

func (b *batch) record(name string, kind byte, seq int64, state *State, payload []byte) {
	b.tombstone(name, kind, seq)
	from := len(b.bytes)
	b.bytes = append(appendState(b.bytes, state), payload...)
	b.records[len(b.records)-1].Value = b.bytes[from:]
}

func (b *batch) tombstone(name string, kind byte, seq int64) {
	from := len(b.bytes)
	b.bytes = appendKey(b.bytes, name, kind, seq)
	b.records = append(b.records, produce.Record{Key: b.bytes[from:]})
}

func (b *batch) send(ctx context.Context, to Writer) (int64, error) {
	if len(b.records) == 0 {
		return 0, nil
	}
	return to.Write(ctx, b.records)
}
