package main

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/cluster"
	"github.com/shunt/shunt/internal/header"
	"github.com/shunt/shunt/internal/offsets"
	"github.com/shunt/shunt/internal/park"
)

// longJournal is the most records of a parking topic that lag reads to name a partition's oldest parked message.
const longJournal = 50_000

// A front is a message that others of its partition may be waiting behind.
type front struct {
	partition int32
	parked    bool  // it is the oldest that is; otherwise it is the one at the commit
	count     int64 // the partition's parked messages, or its lag
	origin    header.Origin
	key       []byte
}

// addFronts counts the parked messages of a partition, and names its fronts as far as this user may read them.
func (s *session) addFronts(ctx context.Context, b *backlog, group string, e extent, commit offsets.Commit, lag int64) error {
	if e.From = max(e.From, commit.Offset); lag > 0 && b.role.kind != unknownTopic {
		rec, err := s.first(ctx, e)
		if err != nil {
			s.note("Cannot name the message at the commit: %v", err) // a corrupt batch is a reason to be looking at the lag
		} else if rec != nil {
			r := record{ConsumerMessage: rec}
			describeDrop(scope{group, b.role.owner(b.topic)})(&r)
			b.fronts = append(b.fronts, front{e.ID, false, lag, r.meta.Origin, rec.Key})
		}
	}
	journal := commit.Parking
	if journal.Messages == 0 {
		return ctx.Err()
	}
	b.parked, b.parkedKeys, b.parkingTopic = b.parked+journal.Messages, b.parkedKeys+journal.Keys, journal.Topic
	if line, ok := s.oldestParked(ctx, park.Name(group, b.topic, e.ID), journal); ok {
		b.fronts = append(b.fronts, front{e.ID, true, journal.Messages, line.Messages[0].Origin, line.Key})
	}
	return ctx.Err()
}

// oldestParked returns the first line of a journal, if that is short and can be read.
func (s *session) oldestParked(ctx context.Context, name string, journal offsets.Parking) (none park.Line, ok bool) {
	p := cluster.Partition{Topic: journal.Topic, ID: journal.Partition}
	ends, err := s.client.Ends([]cluster.Partition{p})
	if err != nil || ends[p]-journal.From > longJournal {
		return none, false
	}
	var census park.Census
	err = s.each(ctx, p, offsets.Span(journal.From, ends[p]), func(rec *sarama.ConsumerMessage) {
		if bytes.HasPrefix(rec.Key, []byte(name)) {
			census.Add(rec)
		}
	})
	for line := range census.Lines() {
		if !line.Messages[0].State.Has(park.GivenUp) {
			return line, err == nil
		}
	}
	return none, false
}

func (c *console) frontsAsTable(backlogs []*backlog) error {
	g := newGrid(c, column{title: "PARTITION"}, column{title: "WAITING"}, column{title: "ORIGIN"}, column{title: "KEY", elastic: true})
	if slices.ContainsFunc(backlogs, func(b *backlog) bool { return len(b.fronts) > 0 }) {
		fmt.Fprintln(c.out)
	}
	for _, b := range backlogs {
		for _, f := range b.fronts {
			waiting := fmt.Sprint(f.count, " behind")
			if f.parked {
				waiting = fmt.Sprint(f.count, " parked")
			}
			if err := g.add(fmt.Sprint(b.topic, "/", f.partition), waiting, f.origin.String(), bytesCell(f.key)); err != nil {
				return err
			}
		}
	}
	return g.flush()
}

func appendFronts(b []byte, fronts []front) []byte {
	b = append(b, '[')
	for i, f := range fronts {
		if i > 0 {
			b = append(b, ',')
		}
		b = fmt.Appendf(b, `{"partition":%d,"parked":%t,"count":%d,"origin":`, f.partition, f.parked, f.count)
		b = append(appendBytes(append(appendText(b, f.origin.String()), `,"key`...), f.key), '}')
	}
	return append(b, ']')
}
