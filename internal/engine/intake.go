package engine

import (
	"runtime"
	"time"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/fifo"
	"github.com/shunt/shunt/internal/header"
)

const (
	// maxGulp is the most records taken from the claim for one turn of the lock.
	maxGulp = 512
	// readAhead is what a partition queues beyond what it has lately been getting through.
	readAhead = 6 << 20
	// maxPublishing is how many publishes a partition lets await their turn. More would not fill
	// batches better, and would fall out of the processor's cache before they are encoded.
	maxPublishing = 1024
)

// The intake holds the records that are fetched and not yet in the window.
type intake struct {
	queue fifo.Queue[queued]
	owned int // how many at the front of queue are detached

	next     int64         // the offset after the last record received, or 0
	received time.Duration // when that was
	lastDue  time.Duration
	end      int64 // of the log, as told by SetEnd

	paused bool
	bytes  int64    // of all unsettled records, in the window too
	queued int64    // of those in queue
	taken  [3]int64 // from queue, in this tick and the ones before
}

type queued struct {
	rec     *sarama.ConsumerMessage
	size    int64
	fetched time.Duration
	due     time.Duration // never before that of the record ahead
}

// receive drains the claim until it ends. It never waits for handlers: a full channel would stall
// every partition on the same broker, and hide a revocation.
func (p *Partition) receive() {
	records, ended := p.claim.Messages(), p.sess.Context().Done()
	var gulp []queued
	flooded := false
	for {
		select {
		case rec, ok := <-records:
			if !ok {
				return
			}
			gulp = append(gulp[:0], queued{rec: rec, size: sizeOf(rec)})
		case <-ended:
			return
		}
		flood := len(records) > maxGulp
		if flood && !flooded {
			// sarama fetches again once every claim has its share of the answer. Let the others
			// have theirs first, and handlers will run while the next fetch is under way.
			runtime.Gosched()
		}
		flooded = flood
		for range min(len(records), maxGulp) {
			rec := <-records
			gulp = append(gulp, queued{rec: rec, size: sizeOf(rec)})
		}
		if p.sess.Context().Err() != nil {
			return
		}
		p.enqueue(gulp)
		clear(gulp)
	}
}

func (p *Partition) enqueue(gulp []queued) {
	now := p.stamp(gulp)
	p.mu.Lock()
	defer p.mu.Unlock()
	in := &p.intake
	for _, q := range gulp {
		if in.next > 0 {
			q.due = max(q.due, in.lastDue)
		}
		in.lastDue, in.next = q.due, q.rec.Offset+1
		in.bytes += q.size
		in.queued += q.size
		in.queue.Push(q)
	}
	p.now, in.received = max(p.now, now), now
	p.regulate()
	p.schedule()
	p.wakeAt(now + tick)
}

// stamp sets when the records were fetched, which it returns, and when they are due.
func (p *Partition) stamp(gulp []queued) time.Duration {
	wall := time.Now()
	now := wall.Sub(p.epoch)
	for i := range gulp {
		gulp[i].fetched, gulp[i].due = now, now
	}
	if p.step < 0 {
		return now
	}
	delay := min(p.route.Scale(p.route.Chain.Steps[p.step].Delay), maxWait)
	for i := range gulp {
		if notBefore := header.NotBefore(gulp[i].rec.Headers); !notBefore.IsZero() {
			gulp[i].due += min(max(notBefore.Sub(wall), -maxWait), delay)
		}
	}
	return now
}

// regulate pauses the fetch while the partition holds its share of the budget, or as much as it
// needs: enough to stay busy through the poll that a resumed fetch has to wait out.
func (p *Partition) regulate() {
	in := &p.intake
	full := in.bytes > p.route.Budget.pauseAt.Load() || in.queued > readAhead+in.taken[0]+in.taken[1]+in.taken[2]
	if full != in.paused && p.phase <= live {
		in.paused = full
		p.src.Fetch(!full)
	}
}

// crowded reports whether the window can take no more for now.
func (p *Partition) crowded() bool {
	return p.window.entries.Len() >= p.route.Prefetch || p.publishing-p.failing >= maxPublishing
}

// admit moves the first queued record into the window, if it is due and there is room.
func (p *Partition) admit() *entry {
	in := &p.intake
	if in.queue.Len() == 0 || p.crowded() || !p.reached(in.queue.At(0).due) {
		return nil
	}
	q := in.queue.Pop()
	in.queued -= q.size
	in.taken[0] += q.size
	e := p.window.push(q)
	if in.owned > 0 {
		in.owned--
		e.owned = true
	}
	return e
}
