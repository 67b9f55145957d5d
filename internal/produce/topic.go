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
	for _, req := range reqs {
		i, err := t.partitioner.Partition(&req.Message, int32(len(all)))
		if err == nil && (i < 0 || int(i) >= len(all)) {
			err = fmt.Errorf("partition %d of %d: %w", i, len(all), sarama.ErrInvalidPartition)
		}
		if err != nil {
			req.Owner.Done(err)
			continue
		}
		req.Message.Partition = all[i]
		p := t.partitions[all[i]]
		if p == nil {
			p = newPartition(t, all[i])
			t.partitions[all[i]] = p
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
