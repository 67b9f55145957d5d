package produce

import (
	"errors"
	"math"
	"sync"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/cluster"
)

// An identity is the producer id that partitions start with. A broker tracks the epoch and
// sequence of an id for each partition apart, so they can share it.
type identity struct {
	mu    sync.Mutex
	first sequence
}

// A sequence numbers a partition's batches, so that the broker stores a repeated one once.
type sequence struct {
	ready bool
	id    int64 // -1 where the cluster gives none
	epoch int16
	next  int32
}

func (s *sequence) prepare(shared *identity, client *cluster.Client) error {
	if s.ready {
		return nil
	}
	shared.mu.Lock()
	defer shared.mu.Unlock()
	if usedUp := s.epoch > 0 && s.id == shared.first.id; usedUp || !shared.first.ready {
		first, err := newSequence(client)
		if err != nil {
			return err
		}
		shared.first = first
	}
	*s = shared.first
	return nil
}

func newSequence(client *cluster.Client) (sequence, error) {
	res, err := client.InitProducerID()
	switch {
	case errors.Is(err, sarama.ErrUnsupportedVersion), err == nil && res.Err != sarama.ErrNoError && !passing(res.Err):
		// Before Kafka 2.8 an id takes a permission of its own. Without one a retry can duplicate.
		return sequence{ready: true, id: -1}, nil
	case err != nil:
		return sequence{}, err
	case res.Err != sarama.ErrNoError:
		return sequence{}, res.Err
	default:
		return sequence{ready: true, id: res.ProducerID, epoch: res.ProducerEpoch}, nil
	}
}

func (s *sequence) stamp(batch *sarama.RecordBatch) {
	batch.ProducerID, batch.ProducerEpoch, batch.FirstSequence = -1, -1, -1
	if s.id >= 0 {
		batch.ProducerID, batch.ProducerEpoch, batch.FirstSequence = s.id, s.epoch, s.next
	}
}

func (s *sequence) advance(records int) {
	if s.next += int32(records); s.next > math.MaxInt32/2 {
		s.restart()
	}
}

// restart begins a new epoch, in which no batch can be mistaken for an earlier one.
func (s *sequence) restart() {
	if s.ready {
		s.epoch, s.next = s.epoch+1, 0
		s.ready = s.epoch < math.MaxInt16
	}
}

// outOfSequence reports whether the broker has lost track of the sequence.
func outOfSequence(err error) bool {
	return errors.Is(err, sarama.ErrOutOfOrderSequenceNumber) || errors.Is(err, sarama.ErrInvalidProducerIDMapping) ||
		errors.Is(err, sarama.ErrUnknownProducerID) || errors.Is(err, sarama.ErrInvalidProducerEpoch)
}
