package engine

import (
	"runtime"
	"slices"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/offsets"
)

// maxReceived is the most records taken from a channel for one turn of the lock.
const maxReceived = 512

// Receive takes in records until their channel closes or the partition is taken away. It may be called
// again, with records that go on from Position. It never waits for handlers: a full channel would stall
// every partition on the same broker.
func (p *Partition) Receive(records <-chan *sarama.ConsumerMessage) {
	ended := p.owned.Done()
	var received []Arrival
	flooded := false
	for {
		select {
		case rec, ok := <-records:
			if !ok {
				return
			}
			received = append(received[:0], arrivalOf(rec))
		case <-ended:
			return
		}
		flood := len(records) > maxReceived
		if flood && !flooded {
			// sarama fetches again once every claim has its share of the answer. Let the others
			// have theirs first, and handlers will run while the next fetch is under way.
			runtime.Gosched()
		}
		flooded = flood
		for range min(len(records), maxReceived) {
			received = append(received, arrivalOf(<-records))
		}
		if p.owned.Err() != nil {
			return
		}
		p.Take(received)
		clear(received)
	}
}

// Take is Receive for records that are at hand.
func (p *Partition) Take(arrivals []Arrival) {
	if len(arrivals) == 0 {
		return
	}
	if guard := p.inheritance.guard; guard != nil {
		guard.Arm(p.owned)
	}
	last := offsets.WitnessOf(arrivals[len(arrivals)-1].Record)
	p.src.Policy.SawEnd(p.src.End())
	arrivals = p.src.Policy.Prepare(p.ctx, arrivals)

	p.mu.Lock()
	defer p.mu.Unlock()
	if finished := p.inheritance.finished; len(finished) > 0 { // a hop that was skipped would hold the commit until it is due
		arrivals = slices.DeleteFunc(arrivals, func(a Arrival) bool { return a.Wait > 0 && finished.Has(a.Record.Offset) })
	}
	if p.phase == live {
		p.intake.add(arrivals, last, p.alarm.read())
		p.scheduleLocked()
		p.alarm.tickSoon()
	}
}

// Pass tells p that no record below next is left to receive: what remains there are transaction
// markers, aborted records, or offsets that have left the log. Its progress passes them in their turn.
func (p *Partition) Pass(next int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.phase == live {
		p.intake.pass(next)
	}
}

// SetEnd tells p where its log ends, which it does not learn from fetches that bring nothing.
func (p *Partition) SetEnd(offset int64) {
	p.src.Policy.SawEnd(offset)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.intake.setEnd(offset, p.alarm.read())
}

// Received reports whether any record has arrived.
func (p *Partition) Received() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.intake.receivedAt > 0
}

// Position returns the offset from which p needs records, and whether it is asking for them.
func (p *Partition) Position() (next int64, fetching bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.intake.next, !p.intake.paused
}
