package header

import (
	"slices"
	"strconv"
	"time"

	"github.com/IBM/sarama"
)

// IsUser reports whether a header with this key is the application's and not shunt's.
func IsUser(key []byte) bool {
	_, ok := ours(key)
	return !ok
}

// Users returns those of the headers that are the application's.
func Users(headers []*sarama.RecordHeader) (users []sarama.RecordHeader) {
	for i, h := range headers {
		if IsUser(h.Key) {
			users = append(slices.Grow(users, len(headers)-i), *h)
		}
	}
	return users
}

// Size returns about how many bytes the headers that express m take in a record.
func (m *Meta) Size() int {
	const keysAndLengths = 280
	return keysAndLengths + m.valuesSize() + len(m.LastError)
}

func (m *Meta) valuesSize() int {
	const numbersAndTimes = 128
	size := numbersAndTimes + len(m.OriginalTopic) + len(m.Group) + len(m.LastError)
	if m.namesOrigin() {
		size += 48 + len(m.Origin.Topic)
	}
	return size
}

// namesOrigin reports whether the origin needs a header of its own.
func (m *Meta) namesOrigin() bool { return m.Origin.Topic != "" && m.Origin != m.Original() }

// Append adds the headers that express m: those of a dead letter if FailedAt is set,
// and otherwise those of a hop.
func (m *Meta) Append(headers []sarama.RecordHeader) []sarama.RecordHeader {
	w := Writer{Headers: headers, free: make([]byte, 0, m.valuesSize())}
	w.Write(m)
	return w.Headers
}

// A Writer appends the headers of many records to one slice, and cuts their values from few
// allocations. The zero value is ready to use.
type Writer struct {
	Headers []sarama.RecordHeader
	free    []byte // empty, with the capacity that is left
}

// Write appends what Meta.Append would.
func (w *Writer) Write(m *Meta) {
	if size := m.valuesSize(); cap(w.free) < size {
		w.free = make([]byte, 0, max(size, 16<<10))
	}
	w.add(keys.originalTopic, append(w.free, m.OriginalTopic...))
	w.number(keys.originalPartition, int64(m.OriginalPartition))
	w.number(keys.originalOffset, m.OriginalOffset)
	w.time(keys.originalTimestamp, m.OriginalTimestamp)
	if m.namesOrigin() {
		w.add(keys.origin, append(w.free, m.Origin.String()...))
	}
	w.add(keys.group, append(w.free, m.Group...))
	w.number(keys.attempts, int64(m.Attempts))
	if m.StepAttempt > 0 {
		w.number(keys.step, int64(m.Step))
		w.number(keys.stepAttempt, int64(m.StepAttempt))
	}
	w.add(keys.lastError, append(w.free, m.LastError...))
	if m.FailedAt.IsZero() {
		w.time(keys.notBefore, m.NotBefore)
		return
	}
	w.Headers = append(w.Headers, sarama.RecordHeader{Key: keys.finalError, Value: w.Headers[len(w.Headers)-1].Value})
	w.time(keys.failedAt, m.FailedAt)
}

// keys holds each header's key once, for all records to share.
var keys = struct {
	originalTopic, originalPartition, originalOffset, originalTimestamp, origin, group []byte
	attempts, step, stepAttempt, notBefore, lastError, finalError, failedAt            []byte
}{
	key(originalTopic), key(originalPartition), key(originalOffset), key(originalTimestamp), key(origin), key(group),
	key(attempts), key(step), key(stepAttempt), key(notBefore), key(lastError), key(finalError), key(failedAt),
}

func key(name string) []byte { return []byte(prefix + name) }

// add takes a value that was appended to w.free.
func (w *Writer) add(key, value []byte) {
	w.Headers = append(w.Headers, sarama.RecordHeader{Key: key, Value: slices.Clip(value)})
	w.free = value[len(value):]
}

func (w *Writer) number(key []byte, n int64) {
	w.add(key, strconv.AppendInt(w.free, n, 10))
}

func (w *Writer) time(key []byte, t time.Time) {
	if !t.IsZero() {
		w.add(key, t.UTC().AppendFormat(w.free, time.RFC3339Nano))
	}
}
