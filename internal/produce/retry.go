package produce

import (
	"errors"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/chain"
	"github.com/shunt/shunt/internal/cluster"
)

// A streak is a run of failed tries. The zero value is none.
type streak struct {
	tries  int
	since  time.Time // of the first try, or the last that changed denied
	denied bool
}

// backOff tells the owners of reqs about err, waits, and returns the requests still wanted, in order.
func (p *Producer) backOff(s *streak, topic string, reqs []*Request, err error) []*Request {
	if s.tries++; s.tries == 1 || s.denied != cluster.Denied(err) {
		s.since, s.denied = time.Now(), cluster.Denied(err)
	}
	if p.opts.OnFailure != nil && p.ctx.Err() == nil {
		p.opts.OnFailure(topic, err, time.Since(s.since))
	}
	if reqs = p.keepWanted(reqs, err); len(reqs) == 0 {
		*s = streak{}
		return nil
	}
	chain.Reconnect.Sleep(p.ctx, s.tries)
	return p.keepWanted(reqs, err)
}

func (p *Producer) keepWanted(reqs []*Request, err error) []*Request {
	closed := p.ctx.Err() != nil
	if closed {
		err = ErrClosed
	}
	return slices.DeleteFunc(reqs, func(req *Request) bool {
		if !closed && req.Owner.Retry(err) {
			return false
		}
		req.Owner.Done(err)
		return true
	})
}

// An unplacedError is a failure to learn a topic's partitions, after sarama's own retries.
type unplacedError struct{ error }

func (e unplacedError) Unwrap() error { return e.error }

// passing reports whether err is of the kind that a healthy cluster gives for a moment.
func passing(err error) bool {
	if _, ok := errors.AsType[unplacedError](err); ok {
		return errors.Is(err, sarama.ErrLeaderNotAvailable)
	}
	code, ok := errors.AsType[sarama.KError](err)
	return !ok || outOfSequence(err) || slices.Contains(passingCodes, code)
}

var passingCodes = []sarama.KError{
	sarama.ErrInvalidMessage, sarama.ErrUnknownTopicOrPartition, sarama.ErrLeaderNotAvailable,
	sarama.ErrNotLeaderForPartition, sarama.ErrRequestTimedOut, sarama.ErrReplicaNotAvailable,
	sarama.ErrNetworkException, sarama.ErrOffsetsLoadInProgress, sarama.ErrConsumerCoordinatorNotAvailable,
	sarama.ErrNotEnoughReplicas, sarama.ErrNotEnoughReplicasAfterAppend, sarama.ErrKafkaStorageError,
}

func tooLarge(err error) bool {
	_, unencodable := errors.AsType[sarama.PacketEncodingError](err)
	return unencodable || errors.Is(err, sarama.ErrMessageSizeTooLarge) || errors.Is(err, sarama.ErrMessageSetSizeTooLarge)
}

// invalid reports whether the broker refused a batch for what is in one of its records.
func invalid(err error) bool {
	return errors.Is(err, sarama.ErrInvalidRecord) || errors.Is(err, sarama.ErrInvalidTimestamp)
}
