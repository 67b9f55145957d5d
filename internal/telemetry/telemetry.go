// Package telemetry turns what happens to messages into OpenTelemetry spans and measurements.
package telemetry

import "go.opentelemetry.io/otel/attribute"

// Scope is the instrumentation scope.
const Scope = "github.com/shunt/shunt"

// A Loss is a way for offsets to leave a log from under a group.
type Loss string

// The losses.
const (
	Expired   Loss = "expired"   // retention overtook the group
	Truncated Loss = "truncated" // the log ends short of the group's position
	Recreated Loss = "recreated" // the topic was deleted and created again
)

const (
	keySystem        = attribute.Key("messaging.system")
	keyOperationName = attribute.Key("messaging.operation.name")
	keyOperationType = attribute.Key("messaging.operation.type")
	keyDestination   = attribute.Key("messaging.destination.name")
	keyPartition     = attribute.Key("messaging.destination.partition.id")
	keyOffset        = attribute.Key("messaging.kafka.offset")
	keyTombstone     = attribute.Key("messaging.kafka.message.tombstone")
	keyGroup         = attribute.Key("messaging.consumer.group.name")
	keyBatchSize     = attribute.Key("messaging.batch.message_count")
	keyErrorType     = attribute.Key("error.type")

	keyExceptionType    = attribute.Key("exception.type")
	keyExceptionMessage = attribute.Key("exception.message")

	keyStep     = attribute.Key("shunt.step")
	keyAttempts = attribute.Key("shunt.attempts")
	keyOutcome  = attribute.Key("shunt.outcome")
	keyKind     = attribute.Key("shunt.kind")
	keyReason   = attribute.Key("shunt.reason")
	keyHold     = attribute.Key("shunt.hold")
	keyError    = attribute.Key("error")
)
