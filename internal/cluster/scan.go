package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/chain"
	"github.com/shunt/shunt/internal/offsets"
)

// Scan calls visit with the records of p whose offsets are in want, in order, a fetch at a time,
// and with the offset below which it has now seen everything. It passes over offsets that have
// no record, whether retention, compaction or a transaction took them. Scan ends with the
// set or with the first error of visit.
//
// A sarama consumer cannot serve here: it does not tell where it is, so the end of a log
// that closes with a transaction marker looks the same as a slow broker.
func (c *Client) Scan(ctx context.Context, p Partition, want offsets.Set, visit func(recs []*sarama.ConsumerMessage, next int64) error) error {
	s := &scanner{Client: c}
	defer s.hangUp()
	for len(want) > 0 {
		var recs []*sarama.ConsumerMessage
		var next int64
		size := c.Config().Consumer.Fetch.Default
		err := c.Retry(ctx, func() (err error) {
			recs, next, err = s.fetch(p, want[0].From, size)
			size = min(size, 16<<20) * 4 // in case the answer ended within the first batch that has records
			return err
		})
		if err != nil {
			return fmt.Errorf("read %s at offset %d: %w", p, want[0].From, err)
		}
		rest := want
		recs = slices.DeleteFunc(recs, func(rec *sarama.ConsumerMessage) bool {
			for len(rest) > 0 && rest[0].To <= rec.Offset {
				rest = rest[1:]
			}
			return len(rest) == 0 || rec.Offset < rest[0].From
		})
		if err := visit(recs, next); err != nil {
			return err
		}
		want = want.From(next)
	}
	return nil
}

// Retry calls request until it succeeds, for about as long as a leader or coordinator takes to move.
func (c *Client) Retry(ctx context.Context, request func() error) error {
	const tries = 12
	for try := 1; ctx.Err() == nil; try++ {
		if err := request(); err == nil || Denied(err) || errors.Is(err, errLegacyFormat) || try == tries {
			return err
		}
		chain.Reconnect.Sleep(ctx, try)
	}
	return context.Cause(ctx)
}

var (
	errLegacyFormat = errors.New("the records are in the format of Kafka before 0.11")
	errNothingYet   = errors.New("the leader has nothing at that offset")
)

// A scanner has a connection of its own. sarama decodes an answer under its connection's lock,
// so partitions that shared one would be read one at a time.
type scanner struct {
	*Client
	leader *sarama.Broker
}

func (c *scanner) hangUp() {
	if c.leader != nil {
		_ = c.leader.Close()
		c.leader = nil
	}
}

// fetch returns the records from about offset on, and the offset to go on from.
func (c *scanner) fetch(p Partition, offset int64, size int32) ([]*sarama.ConsumerMessage, int64, error) {
	block, err := c.fetchBlock(p, offset, size)
	if errors.Is(err, sarama.ErrOffsetOutOfRange) {
		if start, startErr := c.GetOffset(p.Topic, p.ID, sarama.OffsetOldest); startErr == nil && start > offset {
			return nil, start, nil
		}
	}
	if err != nil {
		c.hangUp()
		_ = c.RefreshMetadata(p.Topic)
		return nil, 0, c.Explain(err)
	}
	recs, next, err := unpack(p, block)
	if len(block.RecordsSet) == 0 && !block.Partial {
		next = pastEmptyBatches(block)
	}
	if err == nil && next <= offset {
		err = errNothingYet
	}
	return recs, next, err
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

func (c *scanner) fetchBlock(p Partition, offset int64, size int32) (*sarama.FetchResponseBlock, error) {
	leader, epoch, err := c.LeaderAndEpoch(p.Topic, p.ID)
	if err != nil {
		return nil, err
	}
	cfg := c.Config()
	if c.leader == nil {
		c.leader = sarama.NewBroker(leader.Addr())
		if err := c.leader.Open(cfg); err != nil {
			return nil, err
		}
	}
	req := &sarama.FetchRequest{
		Version: 4, SessionEpoch: -1, MinBytes: 1, MaxWaitTime: 500,
		MaxBytes: size, Isolation: cfg.Consumer.IsolationLevel,
	}
	if cfg.Version.IsAtLeast(sarama.V2_1_0_0) {
		req.Version = 10 // the first that carries zstd
	}
	req.AddBlock(p.Topic, p.ID, offset, size, epoch)
	res, err := c.leader.Fetch(req)
	if err != nil {
		return nil, err
	}
	switch block := res.GetBlock(p.Topic, p.ID); {
	case block == nil:
		return nil, sarama.ErrIncompleteResponse
	case block.Err != sarama.ErrNoError:
		return nil, block.Err
	default:
		return block, nil
	}
}

// unpack returns the records of block, less markers and those of aborted transactions.
func unpack(p Partition, block *sarama.FetchResponseBlock) (recs []*sarama.ConsumerMessage, next int64, err error) {
	aborted := block.AbortedTransactions
	slices.SortFunc(aborted, func(a, b *sarama.AbortedTransaction) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
	aborting := map[int64]bool{}
	for _, set := range block.RecordsSet {
		batch := set.RecordBatch
		if batch == nil {
			return nil, 0, errLegacyFormat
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
