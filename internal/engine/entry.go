package engine

import (
	"cmp"
	"time"

	"github.com/IBM/sarama"
)

// A state is where an entry is on its way.
type state uint8

const (
	waiting    state = iota // for its turn, or in a backoff
	running                 // a worker owns its Delivery and trail
	publishing              // its forward owns the record's bytes
	settled
	dropped // settled too
)

// An entry is a record in the window.
type entry struct {
	Delivery
	stored *sarama.ConsumerMessage // Record as it is in the log, if interceptors have seen it
	trail  *trail                  // nil until there is something to remember
	key    *keyQueue               // under ByKey, while it holds or awaits its key

	offset   int64
	size     int64
	fetched  time.Duration
	due      time.Duration
	created  int64 // the timestamp of Record in Unix milliseconds, once it is publishing
	state    state
	detached bool // Record is
}

// original returns the record as it is in the log.
func (e *entry) original() *sarama.ConsumerMessage { return cmp.Or(e.stored, e.Record) }

// detach copies the record out of its fetch. No handler may be using it.
func (e *entry) detach() {
	if !e.detached {
		e.Record, e.detached = detach(e.Record), true
	}
}

// publish leaves the record to a forward, which takes so many more bytes.
func (e *entry) publish(bytes int64) {
	e.state, e.created, e.Record, e.stored = publishing, e.Record.Timestamp.UnixMilli(), nil, nil
	e.size += bytes
}

// forget lets go of the record. Zeroing all of e would cost write barriers for pointers that are nil already.
func (e *entry) forget() {
	e.Record = nil
	if e.trail != nil || e.Meta != nil || e.stored != nil {
		e.trail, e.Meta, e.stored = nil, nil, nil
	}
}
