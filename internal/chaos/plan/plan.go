// Package plan says what a fault run asks of its routers: the topics, the chains,
// the bounds and the records. The routers are set up from it, and the checker
// holds them to it.
package plan

import (
	"slices"
	"time"
)

// Two consumer groups read the same topics, and differ in how they rebalance.
const (
	Eager       = "eager"
	Cooperative = "cooperative"
)

// Protocols holds the assignment protocol that each group must settle on.
var Protocols = map[string]string{Eager: "range", Cooperative: "cooperative-sticky"}

// Every route has the same chain: an inline retry, then a retry topic, then the
// DLQ or a recorded drop.
const (
	InlineRetries = 1
	Hops          = 2
	Attempts      = 1 + InlineRetries + Hops
	RetryDelay    = time.Second
	DLQ           = "dead"
)

// Workers bounds the handler calls of one group in one process.
const Workers = 6

// An Order is the order in which a route's messages must be handled.
type Order int

// The orders of the router.
const (
	ByPartition Order = iota
	ByKey
	Unordered
)

// A Route is one group's handling of one topic.
type Route struct {
	Group, Topic string
	Order        Order
	Batch        bool
	Drops        bool // it has no DLQ
	Workers      int  // its own bound, or 0
}

// Topics are the main topics.
var Topics = []string{"serial", "keyed", "unordered", "batched"}

// Routes gives every ordering both kinds of rebalancing, and both a DLQ and drops.
var Routes = []Route{
	{Group: Eager, Topic: "serial", Order: ByPartition},
	{Group: Eager, Topic: "keyed", Order: ByKey, Drops: true, Workers: 3},
	{Group: Eager, Topic: "unordered", Order: Unordered},
	{Group: Eager, Topic: "batched", Order: ByPartition, Batch: true, Drops: true},
	{Group: Cooperative, Topic: "serial", Order: ByPartition, Drops: true},
	{Group: Cooperative, Topic: "keyed", Order: ByKey},
	{Group: Cooperative, Topic: "unordered", Order: Unordered, Drops: true, Workers: 3},
	{Group: Cooperative, Topic: "batched", Order: ByKey, Batch: true, Workers: 2},
}

func (r Route) String() string { return r.Group + "/" + r.Topic }

// RetryTopic returns the name of the route's retry topic.
func (r Route) RetryTopic() string { return r.Topic + ".retry." + r.Group }

// RetryTopics returns the retry topics of all routes.
func RetryTopics() []string {
	topics := make([]string, len(Routes))
	for i, r := range Routes {
		topics[i] = r.RetryTopic()
	}
	return topics
}

// Forwarded returns the topics that the routers write to.
func Forwarded() []string { return append(RetryTopics(), DLQ) }

// AllTopics returns every topic of a run.
func AllTopics() []string { return slices.Concat(Topics, Forwarded()) }
