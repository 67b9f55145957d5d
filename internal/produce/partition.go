package produce

import (
	"errors"
	"slices"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/cluster"
)

// maxBatch is the most bytes of records in one batch. It fits a topic with Kafka's default limit.
const maxBatch = 1_000_000

// A partition writes its requests in order, one batch at a time.
type partition struct {
	cluster.Partition
	inbox    mailbox[*Request]
	producer *Producer
	topic    *topic
	placed   []*Request // the topic's scratch space

	// Only the inbox's goroutine uses these.
	limit    int // of a batch's bytes; lowered when the topic refuses one
	alone    int // how many of the next records to send singly, to find an invalid one
	sequence sequence
	failures streak
	refused  []*Request // as invalid, with refusal as the last error
	refusal  error
	refusals streak
	doubt    doubt
}

func newPartition(t *topic, id int32) *partition {
	p := &partition{Topic: t.name, ID: id, producer: t.producer, topic: t, limit: maxBatch}
	p.inbox = mailbox[*Request]{wg: &t.producer.wg, serve: p.serve}
	return p
}

func (p *partition) serve(queue []*Request) {
	for len(queue) > 0 {
		if queue = p.writeNext(queue); len(queue) == 0 && len(p.refused) > 0 {
			queue, p.refused = p.producer.backOff(&p.refusals, p.Topic, p.refused, p.refusal), nil
			queue = p.inbox.more(queue)
		}
	}
	p.refusals = streak{}
}

// writeNext writes a batch from the front of queue, and returns what is left to write.
func (p *partition) writeNext(queue []*Request) []*Request {
	n, size := p.nextBatch(queue)
	for {
		offset, err := p.write(queue[:n], size)
		switch {
		case err == nil:
			p.failures, p.alone = streak{}, max(0, p.alone-1)
			for i, req := range queue[:n] {
				if req.Message.Offset = offset; offset >= 0 {
					req.Message.Offset += int64(i)
				}
				req.Owner.Done(nil)
			}
			return queue[n:]
		case tooLarge(err) && n == 1:
			p.failures, p.alone = streak{}, max(0, p.alone-1)
			p.sequence.restart()
			queue[0].Owner.Done(ErrTooLarge)
			return queue[1:]
		case tooLarge(err):
			p.limit = size / 2
			p.sequence.restart()
			return queue
		case invalid(err) && n > 1:
			p.alone = n
			p.sequence.restart()
			return queue
		case invalid(err):
			p.setAside(queue[0], err)
			return queue[1:]
		}

		batch := slices.Clone(queue[:n])
		queue = p.producer.backOff(&p.failures, p.Topic, p.inbox.more(queue), err)
		if p.gone(err) {
			p.sequence.restart()
			p.topic.inbox.put(queue...)
			return nil
		}
		if _, ok := errors.AsType[leaderlessError](err); ok {
			queue = p.evacuate(queue)
		}
		if outOfSequence(err) || len(queue) < n || !slices.Equal(queue[:n], batch) {
			// The broker may have stored the batch, and would take another with its numbers for a repeat.
			p.sequence.restart()
			return queue
		}
	}
}

// gone reports whether the topic has been made anew, with too few partitions for this one.
func (p *partition) gone(err error) bool {
	if !errors.Is(err, sarama.ErrUnknownTopicOrPartition) {
		return false
	}
	all, err := p.producer.client.Partitions(p.Topic)
	return err == nil && !slices.Contains(all, p.ID)
}

// evacuate gives the movable requests back to the topic if another partition has a leader, and returns the rest.
func (p *partition) evacuate(queue []*Request) []*Request {
	movable := func(req *Request) bool { return req.movable }
	if !slices.ContainsFunc(queue, movable) {
		return queue
	}
	led, _ := p.producer.client.WritablePartitions(p.Topic) // none if it fails
	if !slices.ContainsFunc(led, func(id int32) bool { return id != p.ID }) {
		return queue
	}
	var staying, leaving []*Request
	for _, req := range queue {
		if movable(req) {
			leaving = append(leaving, req)
		} else {
			staying = append(staying, req)
		}
	}
	if len(staying) == 0 {
		p.failures = streak{}
	}
	p.topic.inbox.put(leaving...)
	return staying
}

// setAside takes an invalid record out of the way of the others, to be tried again after them.
func (p *partition) setAside(req *Request, err error) {
	p.alone = max(0, p.alone-1)
	p.sequence.restart()
	p.refused, p.refusal = append(p.refused, p.producer.keepWanted([]*Request{req}, err)...), err
}

func (p *partition) nextBatch(queue []*Request) (n, size int) {
	for _, req := range queue {
		if n > 0 && (size+req.size > p.limit || p.alone > 0) {
			break
		}
		n, size = n+1, size+req.size
	}
	return n, size
}
