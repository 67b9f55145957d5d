package produce

import (
	"fmt"

	"github.com/IBM/sarama"
)

// A topic places requests on its partitions. Only its inbox's goroutine uses the other fields.
type topic struct {
	inbox       mailbox[*Request]
	producer    *Producer
	name        string
	partitioner sarama.Partitioner
	partitions  map[int32]*partition
}

func newTopic(p *Producer, name string) *topic {
	t := &topic{producer: p, name: name, partitioner: p.opts.Partitioner(name), partitions: map[int32]*partition{}}
	t.inbox = mailbox[*Request]{wg: &p.wg, serve: t.serve}
	return t
}

func (t *topic) serve(reqs []*Request) {
	client := t.producer.client
	for failures := (streak{}); len(reqs) > 0; {
		all, err := client.Partitions(t.name)
		if err == nil {
			t.place(reqs, all)
			return
		}
		reqs = t.producer.backOff(&failures, t.name, t.inbox.more(reqs), unplacedError{client.Explain(err)})
	}
}

func (t *topic) place(reqs []*Request, all []int32) {
	var touched []*partition
	var led []int32
	for _, req := range reqs {
		among, free := all, !t.pinned(&req.Message)
		if free {
			if led == nil {
				led = t.led(all)
			}
			among = led
		}
		i, err := t.partitioner.Partition(&req.Message, int32(len(among)))
		if err == nil && (i < 0 || int(i) >= len(among)) {
			err = fmt.Errorf("partition %d of %d: %w", i, len(among), sarama.ErrInvalidPartition)
		}
		if err != nil {
			req.Owner.Done(err)
			continue
		}
		id := among[i]
		req.Message.Partition, req.movable = id, free && req.Message.Key == nil
		p := t.partitions[id]
		if p == nil {
			p = newPartition(t, id)
			t.partitions[id] = p
		}
		if len(p.placed) == 0 {
			touched = append(touched, p)
		}
		p.placed = append(p.placed, req)
	}
	for _, p := range touched {
		p.inbox.put(p.placed...)
		clear(p.placed)
		p.placed = p.placed[:0]
	}
}

// pinned reports whether the partitioner must choose for msg among all partitions, with a leader or not.
func (t *topic) pinned(msg *sarama.ProducerMessage) bool {
	if dynamic, ok := t.partitioner.(sarama.DynamicConsistencyPartitioner); ok {
		return dynamic.MessageRequiresConsistency(msg)
	}
	return t.partitioner.RequiresConsistency()
}

// led returns the partitions that have a leader, or all if none has.
func (t *topic) led(all []int32) []int32 {
	if led, _ := t.producer.client.WritablePartitions(t.name); len(led) > 0 {
		return led
	}
	return all
}
