// Package telemetry turns what happens to messages into OpenTelemetry spans and measurements.
package telemetry

import "go.opentelemetry.io/otel/attribute"

// Scope is the instrumentation scope.
const Scope = "github.com/shunt/shunt"

// An Outcome is how a delivery ended.
type Outcome string

// The outcomes.
const (
	Success      Outcome = "success"
	Retried      Outcome = "retried"
	DeadLettered Outcome = "dlq"
	Dropped      Outcome = "dropped"
	Redeliver    Outcome = "redeliver"
	Canceled     Outcome = "canceled"

	// Failed is on spans only: those of a replay, and of a batch whose records go separate ways.
	Failed Outcome = "failed"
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
	keyError    = attribute.Key("error")
)
