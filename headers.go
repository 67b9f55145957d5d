package shunt

import "time"

// A Header is one of a record's headers. Keys may repeat, and a nil Value is a null one.
type Header struct {
	Key   string
	Value []byte
}

// RetryMeta is the history of a message, as read from its x-shunt-* headers. Each header is
// read by itself, and one that is missing or corrupt gives the default that is noted here.
type RetryMeta struct {
	OriginalTopic     string    // where the record first arrived; by default the registered topic
	OriginalPartition int32     // by default -1
	OriginalOffset    int64     // by default -1
	Attempts          int       // handler calls before this delivery; by default 1
	Step              int       // index, in the whole chain, of the RetryTopic or Park step that delivered it; -1 if none did
	StepAttempt       int       // 1 for the step's first delivery; 0 if no step delivered it
	NotBefore         time.Time // when it was due; zero if it was due at once
	LastError         string    // at most 1 KiB
	OriginalTimestamp time.Time // the first record's; by default this one's
}
