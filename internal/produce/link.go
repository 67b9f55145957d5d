package produce

import (
	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/cluster"
)

// maxRequest is the most bytes of batches that share a request.
const maxRequest = 8 << 20

// A link joins the batches that wait for one broker into one request. A broker answers a
// connection's requests one by one, so each request saved is a round of replication saved.
type link struct {
	inbox  mailbox[*shipment]
	client *cluster.Client
}

// A shipment is one partition's batch on its way.
type shipment struct {
	leader    *sarama.Broker
	partition cluster.Partition
	batch     *sarama.RecordBatch
	size      int

	done   chan struct{}
	offset int64
	err    error
}

func (p *Producer) link(leader *sarama.Broker) *link {
	p.mu.Lock()
	defer p.mu.Unlock()
	l := p.links[leader.ID()]
	if l == nil {
		l = &link{client: p.client}
		l.inbox = mailbox[*shipment]{wg: &p.wg, serve: l.serve}
		p.links[leader.ID()] = l
	}
	return l
}

// write returns the offset at which all in-sync replicas stored batch.
func (l *link) write(leader *sarama.Broker, p cluster.Partition, batch *sarama.RecordBatch, size int) (int64, error) {
	s := &shipment{leader: leader, partition: p, batch: batch, size: size, done: make(chan struct{})}
	l.inbox.put(s)
	<-s.done
	return s.offset, s.err
}

func (l *link) serve(queue []*shipment) {
	for len(queue) > 0 {
		n, size := 1, queue[0].size
		for ; n < len(queue) && size+queue[n].size <= maxRequest; n++ {
			size += queue[n].size
		}
		l.request(queue[:n])
		queue = queue[n:]
	}
}

func (l *link) request(shipments []*shipment) {
	cfg := l.client.Config()
	req := &sarama.ProduceRequest{Version: 3, RequiredAcks: sarama.WaitForAll, Timeout: int32(cfg.Producer.Timeout.Milliseconds())}
	if cfg.Version.IsAtLeast(sarama.V2_1_0_0) {
		req.Version = 7 // the first that carries zstd
	}
	for _, s := range shipments {
		req.AddBatch(s.partition.Topic, s.partition.ID, s.batch)
	}
	leader := shipments[len(shipments)-1].leader
	res, err := leader.Produce(req)
	if err != nil && !tooLarge(err) {
		_ = leader.Close() // the next try connects anew
	}
	for _, s := range shipments {
		if s.err = err; err == nil {
			s.offset, s.err = result(res.GetBlock(s.partition.Topic, s.partition.ID))
		}
		close(s.done)
	}
}

func result(block *sarama.ProduceResponseBlock) (int64, error) {
	switch {
	case block == nil:
		return 0, sarama.ErrIncompleteResponse
	case block.Err != sarama.ErrNoError:
		return 0, block.Err
	default:
		return block.Offset, nil
	}
}
