package shunt

import (
	"context"

	"github.com/IBM/sarama"
)

// A Claim is a partition's stream of records, as a sarama.ConsumerGroupClaim offers it.
//
// No function of this package takes or returns a Claim, a Session or a Producer, and the router uses none of
// them. They only name small parts of sarama for your own code, such as a loop that you are moving
// to shunt. To test handlers, use package shunttest.
type Claim interface {
	Topic() string
	Partition() int32
	Messages() <-chan *sarama.ConsumerMessage
}

// A Session is the part of a sarama.ConsumerGroupSession that marks offsets. The router cannot be given one; see Claim.
type Session interface {
	Context() context.Context
	MarkMessage(msg *sarama.ConsumerMessage, metadata string)
}

// A Producer is the part of a sarama.SyncProducer that sends one record. The router cannot be given one; see Claim.
// To publish with shunt, use a Publisher.
type Producer interface {
	SendMessage(msg *sarama.ProducerMessage) (partition int32, offset int64, err error)
	Close() error
}

var (
	_ Claim    = sarama.ConsumerGroupClaim(nil)
	_ Session  = sarama.ConsumerGroupSession(nil)
	_ Producer = sarama.SyncProducer(nil)
)
