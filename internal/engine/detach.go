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
	buf := make(buffer, 0, bytesOf(rec))
	own.Key, own.Value = buf.copy(rec.Key), buf.copy(rec.Value)
	headers := make([]sarama.RecordHeader, len(rec.Headers))
	own.Headers = make([]*sarama.RecordHeader, len(rec.Headers))
	for i, h := range rec.Headers {
		headers[i] = sarama.RecordHeader{Key: buf.copy(h.Key), Value: buf.copy(h.Value)}
		own.Headers[i] = &headers[i]
	}
	return &own
}

// A buffer has room for the bytes of one record.
type buffer []byte

// copy keeps null and empty apart.
func (buf *buffer) copy(b []byte) []byte {
	if b == nil {
		return nil
	}
	from := len(*buf)
	*buf = append(*buf, b...)
	return (*buf)[from:len(*buf):len(*buf)]
}
