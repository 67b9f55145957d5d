package park

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/shunt/shunt/internal/fifo"
	"github.com/shunt/shunt/internal/pace"
	"github.com/shunt/shunt/internal/produce"
)

const (
	// batchBytes bounds a batch. A broker serves whole batches, so each message that is read back costs one.
	batchBytes = 64 << 10
	// smallPayload is the most that is written again after a failure. A larger message gets a note.
	// A copy lies among those that are due at about the same time, and keeps its error text out of memory.
	smallPayload = 1 << 10
	// maxBacklog is how many results may await their writes before no more messages are given out.
	maxBacklog = 16 << 10
	// retryRefused is how often a message that the topic has refused is offered again.
	retryRefused = 5 * time.Second
	// renewEvery is how often the fence is written again. A broker forgets a producer that is silent for a day.
	renewEvery = time.Hour
)

// A write is one step of the journal. Its records are made when its turn comes, and share a batch.
type write struct {
	message *message
	waiter  Waiter // of a barrier
	kind    writeKind
	result  bool // it counts as backlog
	move    bool // it is a put that only renews a message's place in the log
	tried   bool // and failed
}

type writeKind uint8

const (
	put writeKind = iota
	note
	erase
	barrier
	fence
)

// ends reports whether w keeps a message from running after a crash.
func (w write) ends() bool { return w.kind == erase || w.kind == note }

// writer is the state of a lot's writes. One goroutine sends them, a batch at a time, while there are any.
type writer struct {
	queue   fifo.Queue[write]
	running bool
	backlog int
	endings int   // writes that end a message, and are not stored
	moves   int   // that are not stored
	end     int64 // the offset after the last record stored
	err     error // of the last try

	// aside holds, by line, the first copy that the topic has refused and those behind it. If they were
	// stored, a new owner would run them first.
	aside   map[uint64][]write
	again   []write // were aside, and are to go before queue
	refusal error   // while any is aside, or being tried again
	retry   *time.Timer
}

func (w *writer) idle() bool {
	return !w.running && w.queue.Len() == 0 && len(w.again) == 0 && len(w.aside) == 0
}

// Flushed reports whether no write is left that can be expected to end soon.
func (l *Lot) Flushed() bool { return !l.writer.running || l.writer.err != nil }

// Unsure reports whether a crash could bring back a message that has ended. A commit must not
// pass the later messages of its key meanwhile, or the old one would have the last word.
func (l *Lot) Unsure() bool { return l.writer.endings > 0 }

// Await tells waiter when all that has been called for so far is stored.
func (l *Lot) Await(waiter Waiter) { l.queue(write{kind: barrier, waiter: waiter}) }

// Probe is Await after a write that changes nothing, and so shows that the topic takes writes.
func (l *Lot) Probe(waiter Waiter) {
	l.queue(write{kind: fence})
	l.Await(waiter)
}

func (l *Lot) queue(next write) {
	w := &l.writer
	if next.kind == put || next.kind == note {
		next.message.body.pins++
	}
	next.result = next.ends() || next.kind == put && next.message.storage != unwritten
	w.count(next, 1)
	w.queue.Push(next)
	l.startWriter()
}

func (w *writer) count(of write, n int) {
	if of.result {
		w.backlog += n
	}
	if of.ends() {
		w.endings += n
	}
	if of.move {
		w.moves += n
	}
}

func (l *Lot) startWriter() {
	if !l.writer.running && l.ctx.Err() == nil {
		l.writer.running = true
		l.wg.Go(l.writeAll)
	}
}

// locked calls fn with the host's lock and reports true, unless l has stopped.
func (l *Lot) locked(fn func()) bool {
	l.host.Lock.Lock()
	defer l.host.Lock.Unlock()
	if l.ctx.Err() != nil {
		return false
	}
	fn()
	l.host.Changed()
	return true
}

func (l *Lot) renew() {
	l.locked(func() {
		l.queue(write{kind: fence})
		l.renewal.Reset(renewEvery)
	})
}

// writeAll sends batches until nothing is left.
func (l *Lot) writeAll() {
	b := batches.Get().(*batch)
	most, more := maxWrites, false
	form := func() { more = l.form(b, most) }
	for failures, ok := 0, l.locked(form); ok && more; {
		at, err := b.send(l.ctx, l.journal.writer)
		refused := errors.Is(err, produce.ErrRefused)
		switch {
		case err == nil:
			failures, most = 0, min(2*most, maxWrites)
			ok = l.locked(func() { l.stored(b, at); form() })
		case errors.Is(err, produce.ErrFenced):
			l.locked(func() { l.lose(err) })
			return
		case refused && len(b.writes) > 1:
			most = len(b.writes) / 2
			ok = l.locked(func() { l.takeBack(b); form() })
		case refused && b.writes[0].kind == put:
			ok = l.locked(func() { l.refuse(b, err); form() })
		default:
			failures++
			ok = l.locked(func() { l.failed(b, err) }) && pace.Reconnect.Sleep(l.ctx, failures)
			if ok && !errors.Is(err, produce.ErrUnsure) { // or else only the very same batch can be told from a repeat
				ok = l.locked(func() { l.takeBack(b); form() })
			}
		}
	}
	if !more {
		batches.Put(b)
	}
}

// form fills b with up to most writes, and ends the writer's turn if there are none.
func (l *Lot) form(b *batch, most int) bool {
	w := &l.writer
	b.reset()
	for _, again := range slices.Backward(w.again) {
		w.queue.PushFirst(again)
	}
	for w.again = nil; w.queue.Len() > 0 && len(b.writes) < most && len(b.bytes) < batchBytes; {
		next := w.queue.Pop()
		if m := next.message; next.kind == put && m.storage == unwritten && w.aside[m.body.line.id] != nil {
			w.aside[m.body.line.id] = append(w.aside[m.body.line.id], next)
		} else {
			b.add(next, &l.journal)
		}
	}
	if w.running = len(b.writes) > 0 && l.ctx.Err() == nil; !w.running {
		w.queue.Shrink()
	}
	return w.running
}

// stored acts on a batch that the topic has stored at an offset.
func (l *Lot) stored(b *batch, at int64) {
	w := &l.writer
	if len(b.records) > 0 {
		if at < w.end {
			l.lose(fmt.Errorf("%s has become shorter", l.journal.at()))
			return
		}
		w.end = at + int64(len(b.records))
	}
	if w.err = nil; len(w.aside) == 0 && len(w.again) == 0 {
		w.refusal = nil
	}
	parked, stale := 0, len(b.records)
	for i, done := range b.writes {
		m, sent := done.message, b.sent[i]
		w.count(done, -1)
		switch sent.as {
		case put:
			if m.storage != stored {
				parked++
			} else if done.move {
				stale--
			}
			l.shelve(m, at+int64(sent.record))
		case note:
			m.note, m.noted = sent.state, true
		case erase:
			l.shelf.erase(m)
			l.tellWaiter(m)
		case fence:
			l.mover.renew(l.shelf.live)
		case barrier:
		}
		switch done.kind {
		case put, note:
			l.unpin(m)
		case erase:
			l.tidy(m)
		case barrier:
			done.waiter.Stored()
		case fence:
		}
	}
	l.mover.earn(int64(stale-parked), l.shelf.live)
	l.host.Published(parked, false)
	l.startReader()
}

// shelve notes that a copy of m, with its latest state, is stored at an offset.
func (l *Lot) shelve(m *message, at int64) {
	if m.storage != stored && m.turn == waiting {
		l.messages++
	}
	m.note, m.noted = nil, false
	l.shelf.put(m, at)
	l.recount(m.body.line)
	l.cache(m.body)
	l.tellWaiter(m)
}

func (l *Lot) tellWaiter(m *message) {
	if b := m.body; b != nil && b.waiter != nil {
		waiter := b.waiter
		b.waiter = nil
		waiter.Stored()
	}
}

// failed notes a try that did not succeed.
func (l *Lot) failed(b *batch, err error) {
	l.writer.err = err
	first := 0
	for i, w := range b.writes {
		if w.kind == put && w.message.storage == sending && !w.tried {
			first++
		}
		b.writes[i].tried = true
	}
	l.host.Published(first, true)
}

// takeBack queues the writes of a batch that is known not to be stored.
func (l *Lot) takeBack(b *batch) {
	for _, w := range slices.Backward(b.writes) {
		if w.kind == put && w.message.storage == sending {
			w.message.storage = unwritten
		}
		l.writer.queue.PushFirst(w)
	}
}

// refuse deals with a batch of one put that the topic does not take.
func (l *Lot) refuse(b *batch, err error) {
	w, m := &l.writer, b.writes[0].message
	l.failed(b, err)
	refused := b.writes[0]
	if w.err = nil; m.storage == stored { // the copy that it has will do
		w.count(refused, -1)
		refused.kind, refused.move, l.mover.stuck = note, false, true
		w.count(refused, 1)
		w.queue.PushFirst(refused)
		return
	}
	if m.storage = unwritten; m.turn == retired {
		w.queue.PushFirst(refused)
		return
	}
	w.aside[m.body.line.id] = []write{refused}
	w.refusal = fmt.Errorf("park offset %d: %w", m.offset, err)
	if w.retry == nil {
		w.retry = time.AfterFunc(retryRefused, l.retryAllAside)
	}
}

// retryAside offers the topic what is aside of one line.
func (l *Lot) retryAside(id uint64) {
	w := &l.writer
	if len(w.aside) == 0 || w.aside[id] == nil {
		return
	}
	w.again = append(w.again, w.aside[id]...)
	delete(w.aside, id)
	l.startWriter()
}

func (l *Lot) retryAllAside() {
	l.locked(func() {
		l.writer.retry = nil
		for id := range l.writer.aside {
			l.retryAside(id)
		}
	})
}
