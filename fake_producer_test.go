package shunt

import (
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/produce"
)

// A fakeProducer stores each topic's records in order, on the partitions that the real one would choose.
type fakeProducer struct {
	k      *fakeKafka
	closed chan struct{}
	wg     sync.WaitGroup

	mu      sync.Mutex
	queues  map[string][]fakeRequest // a topic is listed while it has a goroutine
	latency time.Duration
	refuse  func(*Message) error
}

type fakeRequest struct {
	*produce.Request
	at time.Time // when the broker answers
}

// SetLatency sets how long a publish takes. Publishes overlap.
func (k *fakeKafka) SetLatency(d time.Duration) {
	k.out.mu.Lock()
	defer k.out.mu.Unlock()
	k.out.latency = d
}

// Refuse has fn decide each try of a publish. The record is stored if fn, or its result, is nil.
func (k *fakeKafka) Refuse(fn func(*Message) error) {
	k.out.mu.Lock()
	defer k.out.mu.Unlock()
	k.out.refuse = fn
}

func (p *fakeProducer) settings() (latency time.Duration, refuse func(*Message) error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.latency, p.refuse
}

func (p *fakeProducer) Send(req *produce.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	topic := req.Message.Topic
	queue, busy := p.queues[topic]
	p.queues[topic] = append(queue, fakeRequest{req, time.Now().Add(p.latency)})
	if !busy {
		p.wg.Go(func() { p.serve(topic) })
	}
}

func (p *fakeProducer) serve(topic string) {
	var queue []fakeRequest
	for {
		p.mu.Lock()
		queue, p.queues[topic] = append(queue, p.queues[topic]...), nil
		if len(queue) == 0 {
			delete(p.queues, topic)
			p.mu.Unlock()
			return
		}
		p.mu.Unlock()

		err := p.write(queue[0])
		if err == nil || err == errTooLarge || err == produce.ErrClosed { //nolint:errorlint // they are never wrapped here
			queue[0].Owner.Done(err)
			queue = queue[1:]
			continue
		}
		queue = slices.DeleteFunc(queue, func(req fakeRequest) bool {
			again := req.Owner.Retry(err)
			if !again {
				req.Owner.Done(err)
			}
			return !again
		})
		if len(queue) > 0 {
			queue[0].at = time.Now().Add(republishAfter)
		}
	}
}

func (p *fakeProducer) write(req fakeRequest) error {
	select {
	case <-time.After(time.Until(req.at)):
	case <-p.closed:
		return produce.ErrClosed
	}
	sent := &req.Message
	msg := Message{Topic: sent.Topic, Timestamp: sent.Timestamp, Key: encoded(sent.Key), Value: encoded(sent.Value)}
	for _, h := range req.Meta.Append(slices.Clip(sent.Headers)) {
		msg.Headers = append(msg.Headers, Header{string(h.Key), h.Value})
	}
	var err error
	if msg.Partition, err = forwardPartitioner(sent.Topic).Partition(sent, p.k.partitions(sent.Topic)); err != nil {
		return err
	}

	if _, refuse := p.settings(); refuse != nil {
		if err := refuse(&msg); err != nil {
			return err
		}
	}
	p.k.Append(msg)
	sent.Partition, sent.Offset = msg.Partition, p.k.look(msg.Topic, msg.Partition).end-1
	return nil
}

func encoded(e sarama.Encoder) []byte {
	if e == nil {
		return nil
	}
	b, _ := e.Encode()
	return b
}

func (p *fakeProducer) Close() error {
	close(p.closed)
	p.wg.Wait()
	return nil
}
