package produce

import (
	"errors"
	"math"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/cluster"
)

// A sequence numbers a partition's batches, so that the broker stores a repeated one once.
type sequence struct {
	ready bool  // id has been asked for
	id    int64 // -1 where the cluster gives none
	epoch int16
	next  int32
}

func (s *sequence) prepare(client *cluster.Client) error {
	if s.ready {
		return nil
	}
	res, err := client.InitProducerID()
	switch {
	case errors.Is(err, sarama.ErrUnsupportedVersion), err == nil && res.Err != sarama.ErrNoError && !passing(res.Err):
		// Before Kafka 2.8 an id takes a permission of its own. Without one a retry can duplicate.
		*s = sequence{ready: true, id: -1}
	case err != nil:
		return err
	case res.Err != sarama.ErrNoError:
		return res.Err
	default:
		*s = sequence{ready: true, id: res.ProducerID, epoch: res.ProducerEpoch}
	}
	return nil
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
	s.epoch, s.next = s.epoch+1, 0
	if s.epoch == math.MaxInt16 {
		*s = sequence{}
	}
}

// outOfSequence reports whether the broker has lost track of the sequence.
func outOfSequence(err error) bool {
	return errors.Is(err, sarama.ErrOutOfOrderSequenceNumber) || errors.Is(err, sarama.ErrDuplicateSequenceNumber) ||
		errors.Is(err, sarama.ErrUnknownProducerID) || errors.Is(err, sarama.ErrInvalidProducerEpoch)
}
