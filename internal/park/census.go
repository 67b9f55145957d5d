package park

import (
	"bytes"
	"cmp"
	"iter"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/header"
)

// IsRecord reports whether rec has the form of a journal's.
func IsRecord(rec *sarama.ConsumerMessage) bool {
	name, kind, number := splitKey(rec.Key)
	group, _, _ := SplitName(string(name))
	_, err := strconv.ParseFloat(string(number), 64) // that of a fence has a dot
	return group != "" && err == nil && (kind == messageKind || kind == noteKind || kind == fenceKind) &&
		(rec.Value == nil || len(rec.Value) > 1 && rec.Value[0] == version)
}

// A Census finds out what waits in a parking topic, for a reader that owns none of it. The zero value is ready.
type Census struct {
	journals map[string]*counted
	// Unreadable counts the records that are not a journal's, or are damaged.
	Unreadable int
}

// counted is one journal of a census.
type counted struct {
	group, topic string
	partition    int32
	messages     map[int64]*Waiting // by number
	keys         map[uint64][]byte
}

// A Waiting is a parked message.
type Waiting struct {
	Origin   header.Origin
	State    *State // nil if it has not failed itself
	key      uint64
	parkedAt uint32
}

// A Line is the messages that wait under one key, in order, or one that waits alone.
type Line struct {
	Group, Topic string
	Key          []byte
	ParkedAt     time.Time // of the first
	Messages     []*Waiting
}

// Add takes the next record of a partition of the parking topic.
func (c *Census) Add(rec *sarama.ConsumerMessage) {
	if !IsRecord(rec) {
		c.Unreadable++
		return
	}
	name, kind, number := splitKey(rec.Key)
	j := c.journal(name)
	seq, _ := strconv.ParseInt(string(number), 10, 64)
	var err error
	switch {
	case kind == messageKind && rec.Value == nil:
		delete(j.messages, seq)
	case kind == messageKind:
		err = j.add(seq, rec.Value)
	case kind == noteKind && rec.Value != nil && j.messages[seq] != nil:
		j.messages[seq].State, _, err = splitValue(rec.Value)
	}
	if err != nil {
		c.Unreadable++
	}
}

func (c *Census) journal(name []byte) *counted {
	j := c.journals[string(name)]
	if j == nil {
		j = &counted{messages: map[int64]*Waiting{}, keys: map[uint64][]byte{}}
		if j.group, j.topic, j.partition = SplitName(string(name)); c.journals == nil {
			c.journals = map[string]*counted{}
		}
		c.journals[string(name)] = j
	}
	return j
}

func (j *counted) add(seq int64, value []byte) error {
	state, payload, err := splitMessage(value)
	if err != nil {
		return err
	}
	rec, label := sarama.ConsumerMessage{Topic: j.topic, Partition: j.partition}, labelOf(payload)
	decode(payload, &rec)
	if _, known := j.keys[label.key]; !known {
		j.keys[label.key] = bytes.Clone(rec.Key)
	}
	j.messages[seq] = &Waiting{header.First(&rec, "").Origin, state, label.key, label.parkedAt}
	return nil
}

// Lines yields what waits, by journal and then oldest first.
func (c *Census) Lines() iter.Seq[Line] {
	journals := slices.SortedFunc(maps.Values(c.journals), func(a, b *counted) int {
		return cmp.Or(cmp.Compare(a.group, b.group), cmp.Compare(a.topic, b.topic), cmp.Compare(a.partition, b.partition))
	})
	return func(yield func(Line) bool) {
		for _, j := range journals {
			for _, messages := range j.lines() {
				first := messages[0]
				if !yield(Line{j.group, j.topic, j.keys[first.key], time.Unix(int64(first.parkedAt), 0), messages}) {
					return
				}
			}
		}
	}
}

func (j *counted) lines() (lines [][]*Waiting) {
	index := map[uint64]int{}
	for _, seq := range slices.Sorted(maps.Keys(j.messages)) {
		m := j.messages[seq]
		alone := m.key == 0 || m.State.Has(GivenUp)
		if i, ok := index[m.key]; ok && !alone {
			lines[i] = append(lines[i], m)
			continue
		}
		if lines = append(lines, []*Waiting{m}); !alone {
			index[m.key] = len(lines) - 1
		}
	}
	return lines
}
