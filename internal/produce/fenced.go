package produce

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/cluster"
)

// What the error of a fenced write can say. Any other says that the batch is not stored, and may be later.
var (
	// ErrFenced ends a writer: another has a later epoch, or it is not known what the broker has of this one's.
	ErrFenced = errors.New("the broker has shut this writer out")
	// ErrRefused says that the batch is not stored, for its size or for one of its records.
	ErrRefused = errors.New("refused")
	// ErrUnsure says that the batch may be stored. The next write must be the same batch.
	ErrUnsure = errors.New("not acknowledged")
)

// A Record is what a fenced writer stores.
type Record struct{ Key, Value []byte }

// A Fenced writes to one partition under one producer ID and epoch. A broker that has seen a later epoch
// refuses it, and it never takes one itself. It is not safe for concurrent use.
type Fenced struct {
	partition partition
	epoch     int16
	unsure    bool
}

// Fenced returns a writer whose epoch nobody has used on that partition.
func (p *Producer) Fenced(at cluster.Partition, id int64, epoch int16) *Fenced {
	return &Fenced{epoch: epoch, partition: partition{Partition: at, producer: p, sequence: sequence{ready: true, id: id, epoch: epoch}}}
}

// NewID returns a producer ID for fenced writers.
func (p *Producer) NewID() (int64, error) {
	s, err := newSequence(p.client)
	if err == nil && s.id < 0 {
		err = errors.New("the cluster gives no producer ID; before Kafka 2.8 that takes the IdempotentWrite permission")
	}
	return s.id, p.client.Explain(err)
}

// Write makes one try at storing records as one batch, and returns the offset of the first.
// If ctx ends first the try goes on, and neither f nor the records may be used again.
func (f *Fenced) Write(ctx context.Context, records []Record) (int64, error) {
	var offset int64
	result := make(chan error, 1)
	f.partition.producer.wg.Go(func() {
		var err error
		offset, err = f.try(records)
		result <- err
	})
	select {
	case err := <-result:
		return offset, err
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
}

func (f *Fenced) try(records []Record) (int64, error) {
	p := &f.partition
	if p.sequence.epoch != f.epoch {
		return 0, fmt.Errorf("%w: its sequence numbers are used up", ErrFenced)
	}
	w := wrappers.Get().(*wrapper)
	defer w.release()
	reqs, size := w.wrap(records)
	if p.doubt.req != nil {
		p.doubt.req = reqs[0] // the record is tried again, in whichever wrapper was free
	}
	offset, err := p.write(reqs, size)
	refused := tooLarge(err) || invalid(err)
	switch {
	case err == nil && offset >= 0:
		f.unsure, p.failures = false, streak{}
		return offset, nil
	case err == nil:
		return 0, fmt.Errorf("%w: %s does not say where it stored a batch", ErrFenced, p.Partition)
	case outOfSequence(err), errors.Is(err, sarama.ErrProducerFenced), refused && f.unsure:
		return 0, fmt.Errorf("%w: write to %s: %w", ErrFenced, p.Partition, err)
	case refused && len(records) > 1:
		return 0, fmt.Errorf("%s: %w: %w", p.Partition, ErrRefused, err)
	}
	p.producer.report(&p.failures, p.Topic, err)
	switch {
	case refused:
		return 0, fmt.Errorf("%s: %w: %w", p.Partition, ErrRefused, err)
	case f.unsure || !unstored(err) && p.doubt.req == nil:
		f.unsure = true
		return 0, fmt.Errorf("%s: %w: %w", p.Partition, ErrUnsure, err)
	default:
		return 0, fmt.Errorf("%s: %w", p.Partition, err)
	}
}

// unstored reports whether err can only come before a broker appends a batch.
func unstored(err error) bool {
	code, _ := errors.AsType[sarama.KError](err)
	_, leaderless := errors.AsType[leaderlessError](err)
	return leaderless || cluster.Denied(err) ||
		slices.Contains([]sarama.KError{sarama.ErrNotEnoughReplicas, sarama.ErrInvalidMessage, sarama.ErrPolicyViolation, sarama.ErrInvalidTopic}, code)
}

// A wrapper turns records into requests, reusing its memory from one batch to the next.
type wrapper struct {
	requests []Request
	pointers []*Request
}

var wrappers = sync.Pool{New: func() any { return new(wrapper) }}

// wrap returns requests that are valid until release, and about their size.
func (w *wrapper) wrap(records []Record) (_ []*Request, size int) {
	now := time.Now()
	w.requests = slices.Grow(w.requests, len(records))[:len(records)]
	for i := range records {
		rec, msg := &records[i], &w.requests[i].Message
		msg.Key, msg.Value, msg.Timestamp = (*sarama.ByteEncoder)(&rec.Key), (*sarama.ByteEncoder)(&rec.Value), now
		w.pointers, size = append(w.pointers, &w.requests[i]), size+len(rec.Key)+len(rec.Value)+20
	}
	return w.pointers, size
}

func (w *wrapper) release() {
	clear(w.requests)
	w.requests, w.pointers = w.requests[:0], w.pointers[:0]
	wrappers.Put(w)
}
