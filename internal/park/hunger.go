package park

import "github.com/shunt/shunt/internal/fifo"

// hunger holds the lines that wait for a read. Those that have come due and those that are catching up
// take turns, so that neither kind holds up the other. A line in a queue may have been fed since.
type hunger struct {
	due, flowing fifo.Queue[*line]
	flowingsTurn bool
}

func (h *hunger) push(k *line) {
	if k.flowing {
		h.flowing.Push(k)
	} else {
		h.due.Push(k)
	}
}

func (h *hunger) len() int { return h.due.Len() + h.flowing.Len() }

// waits reports whether any line is still hungry.
func (h *hunger) waits() bool { return firstHungry(&h.due) != nil || firstHungry(&h.flowing) != nil }

// next returns the line to read for, or nil.
func (h *hunger) next() *line {
	due, flowing := firstHungry(&h.due), firstHungry(&h.flowing)
	if flowing != nil && (due == nil || h.flowingsTurn) {
		return h.rearmost(flowing)
	}
	return due
}

// served notes that a read was made for k.
func (h *hunger) served(k *line) { h.flowingsTurn = !k.flowing }

func firstHungry(q *fifo.Queue[*line]) *line {
	for ; q.Len() > 0; q.Pop() {
		if k := *q.At(0); k.stage == hungry {
			return k
		}
	}
	return nil
}

// rearmost returns a line that is catching up a little behind first, or else first.
// Serving that one brings them together, and from then on one fetch feeds both.
func (h *hunger) rearmost(first *line) *line {
	const lines, records = 256, 64 << 10
	rear := first
	for i := 1; first.flowing && i < min(lines, h.flowing.Len()); i++ {
		if k := *h.flowing.At(i); k.stage == hungry && k.flowing && k.unread.at < rear.unread.at && first.unread.at-k.unread.at < records {
			rear = k
		}
	}
	return rear
}
