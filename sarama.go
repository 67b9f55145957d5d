package shunt

import (
	"context"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/engine"
)

// A Claim is the part of a sarama.ConsumerGroupClaim that the router takes records from.
type Claim interface {
	Topic() string
	Partition() int32
	Messages() <-chan *sarama.ConsumerMessage
}

// A Session is the part of a sarama.ConsumerGroupSession that the router marks offsets through.
type Session interface {
	Context() context.Context
	MarkMessage(msg *sarama.ConsumerMessage, metadata string)
}

// A Producer is the part of a sarama.SyncProducer that the router's own producer shares.
type Producer interface {
	SendMessage(msg *sarama.ProducerMessage) (partition int32, offset int64, err error)
	Close() error
}

// A producer can also send without waiting, so that a partition goes on while its hops are acknowledged.
type producer interface {
	Producer
	engine.Sender
}

var (
	_ Claim    = sarama.ConsumerGroupClaim(nil)
	_ Session  = sarama.ConsumerGroupSession(nil)
	_ Producer = sarama.SyncProducer(nil)
)
