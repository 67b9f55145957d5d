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
}

func newPartition(t *topic, id int32) *partition {
	p := &partition{Partition: cluster.Partition{Topic: t.name, ID: id}, producer: t.producer, topic: t, limit: maxBatch}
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
				req.Message.Offset = offset + int64(i)
				req.Owner.Done(nil)
			}
			return queue[n:]
		case tooLarge(err) && n == 1:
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

// write tries one batch, and a single record that is too large again with stronger compression.
func (p *partition) write(reqs []*Request, size int) (offset int64, err error) {
	cfg := p.producer.client.Config()
	codecs := []sarama.CompressionCodec{cfg.Producer.Compression, sarama.CompressionGZIP, sarama.CompressionZSTD}
	if !cfg.Version.IsAtLeast(sarama.V2_1_0_0) {
		codecs = codecs[:2]
	}
	switch {
	case len(reqs) > 1:
		codecs = codecs[:1]
	case size > maxRequest:
		codecs = codecs[1:] // a broker hangs up on an oversized request, which would look like a network fault
	}
	for _, codec := range codecs {
		if offset, err = p.writeAs(reqs, size, codec); !tooLarge(err) {
			break
		}
	}
	return offset, err
}

func (p *partition) writeAs(reqs []*Request, size int, codec sarama.CompressionCodec) (offset int64, err error) {
	client := p.producer.client
	defer func() {
		if err != nil && passing(err) && !tooLarge(err) {
			_ = client.RefreshMetadata(p.Topic) // the leader may have moved
		}
	}()
	if err := p.sequence.prepare(&p.producer.identity, client); err != nil {
		return 0, client.Explain(err)
	}
	leader, err := client.Leader(p.Topic, p.ID)
	if err != nil {
		return 0, client.Explain(err)
	}
	encoder := encoders.Get().(*encoder)
	defer encoder.release()
	batch := encoder.encode(reqs)
	batch.Codec, batch.CompressionLevel = codec, sarama.CompressionLevelDefault
	if cfg := client.Config().Producer; codec == cfg.Compression {
		batch.CompressionLevel = cfg.CompressionLevel
	}
	p.sequence.stamp(batch)
	if offset, err = p.producer.link(leader).write(leader, p.Partition, batch, size); err == nil {
		p.sequence.advance(len(reqs))
	}
	return offset, err
}
