package shunt

import (
	"fmt"
	"strings"

	"github.com/shunt/shunt/internal/header"
)

// An Origin is where a message first arrived. As text, and so in JSON, it has the form of String.
type Origin struct {
	Topic     string
	Partition int32
	Offset    int64
}

// String returns the topic, partition and offset, as in orders/3/1042.
func (o Origin) String() string { return header.Origin(o).String() }

// MarshalText implements [encoding.TextMarshaler].
func (o Origin) MarshalText() ([]byte, error) { return []byte(o.String()), nil }

// UnmarshalText reads the form of String, with any white space around its parts.
func (o *Origin) UnmarshalText(text []byte) error {
	parts := strings.Split(string(text), "/")
	for i, part := range parts {
		parts[i] = strings.TrimSpace(part)
	}
	parsed, ok := header.ParseOrigin(strings.Join(parts, "/"))
	if !ok || checkName(parsed.Topic) != nil {
		return fmt.Errorf("%q is not an origin; give a topic, a partition and an offset, as in orders/3/1042", text)
	}
	*o = Origin(parsed)
	return nil
}

// Origin returns where the message first arrived. It is the same in every delivery: inline, through retry
// topics, parked, and in a replay by any route. So it can key a table that makes a handler idempotent,
// until its offsets are used again, as when the topic is created anew.
//
// On a main topic only a record that "shunt replay" published has an earlier origin, and not one onto which
// headers were copied. A record on a retry topic that names no origin is its own.
//
// It reads Topic, Partition, Offset and Retry, so call it before you reassign those.
func (m *Message) Origin() Origin {
	switch r := m.Retry; {
	case m.origin != nil:
		return *m.origin
	case r != nil && r.OriginalPartition >= 0 && r.OriginalOffset >= 0:
		return Origin{r.OriginalTopic, r.OriginalPartition, r.OriginalOffset}
	default:
		return Origin{m.Topic, m.Partition, m.Offset}
	}
}
