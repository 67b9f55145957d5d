package engine

import (
	"time"

	"github.com/IBM/sarama"
)

// detachAfter is how long a record may wait in the buffer that it was fetched in. One buffer
// holds a broker's answer for all partitions, so a small record that waits beside a busy topic
// would keep megabytes alive.
const detachAfter = time.Second

// detach returns a copy of rec that shares no memory with it.
func detach(rec *sarama.ConsumerMessage) *sarama.ConsumerMessage {
	own := *rec
	buf := newBuffer(rec)
	own.Key, own.Value = buf.copy(rec.Key), buf.copy(rec.Value)
	headers := make([]sarama.RecordHeader, len(rec.Headers))
	own.Headers = make([]*sarama.RecordHeader, len(rec.Headers))
	for i, h := range rec.Headers {
		headers[i] = buf.header(h)
		own.Headers[i] = &headers[i]
	}
	return &own
}

// A buffer has room for the bytes of one record.
type buffer []byte

func newBuffer(rec *sarama.ConsumerMessage) buffer { return make(buffer, 0, bytesOf(rec)) }

// copy keeps null and empty apart.
func (buf *buffer) copy(b []byte) []byte {
	if b == nil {
		return nil
	}
	from := len(*buf)
	*buf = append(*buf, b...)
	return (*buf)[from:len(*buf):len(*buf)]
}

func (buf *buffer) header(h *sarama.RecordHeader) sarama.RecordHeader {
	return sarama.RecordHeader{Key: buf.copy(h.Key), Value: buf.copy(h.Value)}
}

// detachQueued detaches the queued records that have waited too long.
func (p *Partition) detachQueued() {
	in := &p.intake
	for ; in.owned < in.queue.Len(); in.owned++ {
		q := in.queue.At(in.owned)
		if p.now-q.fetched < detachAfter {
			return
		}
		q.rec = detach(q.rec)
	}
}

// own detaches the record of an entry that no handler is using.
func (e *entry) own() {
	if !e.owned {
		e.Record, e.owned = detach(e.Record), true
	}
}
