package engine

import (
	"runtime"
	"time"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/fifo"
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

	next     int64         // every record below this offset has been received
	received time.Duration // when the last one was
	end      int64         // of the log, as told by SetEnd
	awaited  time.Duration // when end last came to lie past next

	// On a retry topic.
	lastDue   time.Duration
	sightings sightings

	paused bool
	bytes  int64    // of all unsettled records, in the window too
	queued int64    // of those in queue
	taken  [3]int64 // from queue, in this tick and the ones before
}

type queued struct {
	rec     *sarama.ConsumerMessage
	stored  *sarama.ConsumerMessage // rec as it is in the log, if interceptors have seen it
	size    int64
	fetched time.Duration
	due     time.Duration // never before that of the record ahead
}

// Receive takes in records until their channel closes or the session ends. It may be called again,
// with records that go on from Position. It never waits for handlers: a full channel would stall
// every partition on the same broker.
func (p *Partition) Receive(records <-chan *sarama.ConsumerMessage) {
	ended := p.sess.Context().Done()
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

// Take is Receive for records that are at hand.
func (p *Partition) Take(records []*sarama.ConsumerMessage) {
	gulp := make([]queued, len(records))
	for i, rec := range records {
		gulp[i] = queued{rec: rec, size: sizeOf(rec)}
	}
	if len(gulp) > 0 {
		p.enqueue(gulp)
	}
}

func (p *Partition) enqueue(gulp []queued) {
	next := gulp[len(gulp)-1].rec.Offset + 1
	wall := time.Now()
	now := wall.Sub(p.epoch)
	for i := range gulp {
		gulp[i].fetched, gulp[i].due = now, now
	}
	if p.step >= 0 {
		gulp = p.readHops(gulp, wall)
	}
	if len(p.route.Interceptors) > 0 && p.src.Replay == nil { // a replay's filter has needed them already
		p.intercept(gulp)
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if p.phase > live {
		return
	}
	in := &p.intake
	p.now, in.received = max(p.now, now), now
	if p.step >= 0 {
		p.limitWaits(gulp)
	}
	for _, q := range gulp {
		in.bytes += q.size
		in.queued += q.size
		in.queue.Push(q)
	}
	in.next = max(in.next, next)
	p.passGap()
	p.regulate()
	p.schedule()
	p.wakeAt(now + tick)
}

// Pass tells p that no record below next is left to receive: what remains there are transaction
// markers, aborted records, or offsets that have left the log. The mark passes them in its turn.
func (p *Partition) Pass(next int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.phase == live && next > p.intake.next {
		p.intake.next = next
		p.flush()
	}
}

// Received reports whether any record has arrived.
func (p *Partition) Received() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.intake.received > 0
}

// Position returns the offset from which p needs records, and whether it is asking for them.
func (p *Partition) Position() (next int64, fetching bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.intake.next, !p.intake.paused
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
