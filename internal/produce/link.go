package produce

import (
	"cmp"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/cluster"
)

const (
	// maxRequest is the most bytes of batches that share a request.
	maxRequest = 8 << 20
	// framing is the most that a request, or a batch in it, takes beyond its records and a name.
	framing = 100
)

// A link joins the batches that wait for one broker into one request. A broker answers a
// connection's requests one by one, so each request saved is a round of replication saved.
type link struct {
	inbox   mailbox[*shipment]
	client  *cluster.Client
	ceiling ceiling // only the inbox's goroutine uses it
}

// A shipment is one partition's batch on its way.
type shipment struct {
	leader    *sarama.Broker
	partition cluster.Partition
	batch     *sarama.RecordBatch
	size      int
	alone     bool // it must share no request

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

// write returns the offset at which all in-sync replicas stored the batch.
func (l *link) write(s *shipment) (int64, error) {
	s.done = make(chan struct{})
	l.inbox.put(s)
	<-s.done
	return s.offset, s.err
}

func (l *link) serve(queue []*shipment) {
	for len(queue) > 0 {
		n := l.nextRequest(queue)
		l.request(queue[:n])
		queue = queue[n:]
	}
}

// nextRequest returns how many shipments from the front of queue share a request.
func (l *link) nextRequest(queue []*shipment) int {
	room := min(maxRequest, int(sarama.MaxRequestSize), cmp.Or(int(l.ceiling), maxRequest))
	room -= framing + len(l.client.Config().ClientID)
	taken := map[cluster.Partition]bool{} // a request has one batch for each, and fenced writers can share one
	for n, s := range queue {
		room -= s.size + framing + len(s.partition.Topic)
		if n > 0 && (room < 0 || s.alone || queue[0].alone || taken[s.partition]) {
			return n
		}
		taken[s.partition] = true
	}
	return len(queue)
}

func newRequest(cfg *sarama.Config) *sarama.ProduceRequest {
	req := &sarama.ProduceRequest{Version: 3, RequiredAcks: sarama.WaitForAll, Timeout: int32(cfg.Producer.Timeout.Milliseconds())}
	if cfg.Version.IsAtLeast(sarama.V2_1_0_0) {
		req.Version = 7 // the first that carries zstd
	}
	return req
}

func (l *link) request(shipments []*shipment) {
	req := newRequest(l.client.Config())
	for _, s := range shipments {
		req.AddBatch(s.partition.Topic, s.partition.ID, s.batch)
	}
	last := shipments[len(shipments)-1]
	res, err := last.leader.Produce(req)
	if err != nil && !unencodable(err) {
		_ = last.leader.Close() // the next try connects anew
	}
	if hungUp(err) && l.overCeiling(req, last) {
		err = errOverLimit
	}
	for _, s := range shipments {
		if s.err = err; err == nil {
			s.offset, s.err = result(res.GetBlock(s.partition.Topic, s.partition.ID))
		}
		if s.err != nil && len(shipments) > 1 && (tooLarge(s.err) || unencodable(s.err)) {
			s.err = errCrowded
		}
		close(s.done)
	}
}

// overCeiling reports whether it was for its size that the broker hung up on req, which holds s.
func (l *link) overCeiling(req *sarama.ProduceRequest, s *shipment) bool {
	p := prober{broker: sarama.NewBroker(s.leader.Addr()), cfg: l.client.Config(), topic: s.partition.Topic}
	defer p.broker.Close()
	return l.ceiling.exceededBy(wireSize(p.cfg, req), p.send)
}

func result(block *sarama.ProduceResponseBlock) (int64, error) {
	switch {
	case block == nil:
		return 0, sarama.ErrIncompleteResponse
	case block.Err == sarama.ErrDuplicateSequenceNumber:
		return -1, nil // an earlier try was stored, and the broker no longer knows where
	case block.Err != sarama.ErrNoError:
		return 0, block.Err
	default:
		return block.Offset, nil
	}
}
