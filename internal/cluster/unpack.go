package cluster

import (
	"cmp"
	"errors"
	"reflect"
	"slices"

	"github.com/IBM/sarama"
)

// ErrLegacyFormat is the error for records that only sarama's consumer can read.
var ErrLegacyFormat = errors.New("the records are in the format of Kafka before 0.11")

// unpack returns the records of block, less markers and those of aborted transactions,
// and the offset after the last whole batch, or 0.
func unpack(p Partition, block *sarama.FetchResponseBlock) (recs []*sarama.ConsumerMessage, next int64, err error) {
	if len(block.RecordsSet) == 0 && !block.Partial {
		return nil, pastEmptyBatches(block), nil
	}
	aborted := block.AbortedTransactions
	slices.SortFunc(aborted, func(a, b *sarama.AbortedTransaction) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
	aborting := map[int64]bool{}
	for _, set := range block.RecordsSet {
		batch := set.RecordBatch
		if batch == nil {
			return nil, 0, ErrLegacyFormat
		}
		if batch.PartialTrailingRecord {
			break
		}
		next = batch.LastOffset() + 1
		for ; len(aborted) > 0 && aborted[0].FirstOffset < next; aborted = aborted[1:] {
			aborting[aborted[0].ProducerID] = true
		}
		if batch.Control {
			delete(aborting, batch.ProducerID)
		} else if !batch.IsTransactional || !aborting[batch.ProducerID] {
			recs = appendBatch(recs, p, batch)
		}
	}
	return recs, next, nil
}

func appendBatch(recs []*sarama.ConsumerMessage, p Partition, batch *sarama.RecordBatch) []*sarama.ConsumerMessage {
	chunk := make([]sarama.ConsumerMessage, len(batch.Records))
	for i, r := range batch.Records {
		chunk[i] = sarama.ConsumerMessage{
			Topic: p.Topic, Partition: p.ID, Offset: batch.FirstOffset + r.OffsetDelta,
			Key: r.Key, Value: r.Value, Headers: r.Headers, Timestamp: batch.FirstTimestamp.Add(r.TimestampDelta),
		}
		if batch.LogAppendTime {
			chunk[i].Timestamp = batch.MaxTimestamp
		}
		recs = append(recs, &chunk[i])
	}
	return recs
}

// pastEmptyBatches returns the offset after the batches that compaction left empty, or 0. Only an
// unexported field tells those from an answer with nothing in it, as when a read from tiered
// storage times out, and skipping on such an answer would lose records.
func pastEmptyBatches(block *sarama.FetchResponseBlock) int64 {
	if field := reflect.ValueOf(block).Elem().FieldByName("recordsNextOffset"); field.Kind() == reflect.Pointer && field.Elem().CanInt() {
		return field.Elem().Int()
	}
	return 0
}
