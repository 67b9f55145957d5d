package shunt

import (
	"time"

	"github.com/IBM/sarama"
)

// Append stores msgs and returns at once. An Offset past the end of its log leaves a gap.
func (k *fakeKafka) Append(msgs ...Message) {
	// As in sarama's fetches, each slice has the records behind it as spare capacity.
	buf := make([]byte, 0, 256)
	share := func(b []byte) []byte {
		if b == nil {
			return nil
		}
		buf = append(buf, b...)
		return buf[len(buf)-len(b):]
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, m := range msgs {
		log := k.log(m.Topic, m.Partition)
		if m.Offset = max(m.Offset, log.end); m.Timestamp.IsZero() {
			m.Timestamp = time.Now()
		}
		rec := &sarama.ConsumerMessage{Topic: m.Topic, Partition: m.Partition, Offset: m.Offset, Timestamp: m.Timestamp, Key: share(m.Key), Value: share(m.Value)}
		for _, h := range m.Headers {
			rec.Headers = append(rec.Headers, &sarama.RecordHeader{Key: share([]byte(h.Key)), Value: share(h.Value)})
		}
		log.records, log.messages, log.end = append(log.records, rec), append(log.messages, &m), m.Offset+1
		log.claim.nudge()
	}
}

func (c *fakeClaim) setFetching(on bool) {
	c.log.k.mu.Lock()
	defer c.log.k.mu.Unlock()
	c.fetching = on
	c.nudge()
}

func (c *fakeClaim) nudge() {
	if c != nil {
		select {
		case c.wake <- struct{}{}:
		default:
		}
	}
}

func (c *fakeClaim) feed() {
	defer close(c.records)
	for {
		rec, to, wake := c.fetch(), c.records, c.wake
		if rec == nil {
			to = nil
		} else {
			wake = nil
		}
		select {
		case to <- rec:
		case <-wake:
		case <-c.revoked:
			return
		case <-c.session.Done():
			return
		}
	}
}

func (c *fakeClaim) fetch() *sarama.ConsumerMessage {
	c.log.k.mu.Lock()
	defer c.log.k.mu.Unlock()
	if !c.fetching || c.next == len(c.log.records) {
		return nil
	}
	c.next++
	return c.log.records[c.next-1]
}
