package header

import (
	"strconv"
	"time"

	"github.com/IBM/sarama"
)

// Count is the most headers that Append adds.
const Count = 11

// IsUser reports whether a header with this key is the application's and not shunt's.
func IsUser(key []byte) bool {
	_, ok := ours(key)
	return !ok
}

// Append adds the headers that express m: those of a dead letter if FailedAt is set,
// and otherwise those of a hop.
func (m *Meta) Append(headers []sarama.RecordHeader) []sarama.RecordHeader {
	const numbersAndTimes = 96
	w := writer{headers, make([]byte, 0, numbersAndTimes+len(m.OriginalTopic)+len(m.Group)+len(m.LastError))}

	w.add(keys.originalTopic, append(w.free, m.OriginalTopic...))
	w.number(keys.originalPartition, int64(m.OriginalPartition))
	w.number(keys.originalOffset, m.OriginalOffset)
	w.time(keys.originalTimestamp, m.OriginalTimestamp)
	w.add(keys.group, append(w.free, m.Group...))
	w.number(keys.attempts, int64(m.Attempts))
	if m.StepAttempt > 0 {
		w.number(keys.step, int64(m.Step))
		w.number(keys.stepAttempt, int64(m.StepAttempt))
	}
	text := append(w.free, m.LastError...)
	w.add(keys.lastError, text)
	if m.FailedAt.IsZero() {
		w.time(keys.notBefore, m.NotBefore)
		return w.headers
	}
	w.add(keys.finalError, text)
	w.time(keys.failedAt, m.FailedAt)
	return w.headers
}

// keys holds each header's key once, for all records to share.
var keys = struct {
	originalTopic, originalPartition, originalOffset, originalTimestamp, group []byte
	attempts, step, stepAttempt, notBefore, lastError, finalError, failedAt    []byte
}{
	key(originalTopic), key(originalPartition), key(originalOffset), key(originalTimestamp), key(group),
	key(attempts), key(step), key(stepAttempt), key(notBefore), key(lastError), key(finalError), key(failedAt),
}

func key(name string) []byte { return []byte(prefix + name) }

// A writer cuts the values of a record's headers from one allocation.
type writer struct {
	headers []sarama.RecordHeader
	free    []byte // empty, with the capacity that is left
}

// add takes a value that was appended to w.free.
func (w *writer) add(key, value []byte) {
	w.headers = append(w.headers, sarama.RecordHeader{Key: key, Value: value[:len(value):len(value)]})
	w.free = value[len(value):]
}

func (w *writer) number(key []byte, n int64) {
	w.add(key, strconv.AppendInt(w.free, n, 10))
}

func (w *writer) time(key []byte, t time.Time) {
	if !t.IsZero() {
		w.add(key, t.UTC().AppendFormat(w.free, time.RFC3339Nano))
	}
}
