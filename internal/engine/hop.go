package engine

import (
	"log/slog"
	"time"

	"github.com/shunt/shunt/internal/fifo"
	"github.com/shunt/shunt/internal/header"
	"github.com/shunt/shunt/internal/telemetry"
)

// delay returns how long the hops on p's retry topic wait.
func (p *Partition) delay() time.Duration {
	return min(p.route.Scale(p.route.Chain.Steps[p.step].Delay), maxWait)
}

// readHops returns those of the records that are this group's, each due when its headers say.
// They were fetched at wall.
func (p *Partition) readHops(gulp []queued, wall time.Time) []queued {
	ours, delay := gulp[:0], p.delay()
	for _, q := range gulp {
		if other := header.OtherGroup(q.rec.Headers, p.route.Group); other != "" {
			p.passOver(q.rec.Offset, other)
			continue
		}
		if notBefore := header.NotBefore(q.rec.Headers); !notBefore.IsZero() {
			q.due += min(max(notBefore.Sub(wall), -maxWait), delay)
		}
		ours = append(ours, q)
	}
	return ours
}

// passOver reports a hop that is left to the group that made it. That group may no longer run.
func (p *Partition) passOver(offset int64, group string) {
	p.route.Metrics.Processed(telemetry.OtherGroup, 1)
	if log := p.route.Log.rationed(aboutOtherGroup); log != nil {
		log.LogAttrs(p.ctx, slog.LevelWarn, "retry topic is shared with another group; its retry is not run unless that group runs it",
			append(coordinates(p.topic, p.id, offset), slog.String("group", p.route.Group), slog.String("other_group", group))...)
	}
}

// limitWaits makes each hop due at most one delay after it was first known to be in the log, and
// never before the one ahead. Counting from the fetch would cost a delay for each full buffer.
func (p *Partition) limitWaits(gulp []queued) {
	in, delay := &p.intake, p.delay()
	if p.src.End != nil {
		in.sightings.add(p.src.End(), p.now, delay)
	}
	for i := range gulp {
		q := &gulp[i]
		if seen, ok := in.sightings.first(q.rec.Offset); ok {
			q.due = min(q.due, seen+delay)
		}
		if i > 0 || in.queue.Len() > 0 {
			q.due = max(q.due, in.lastDue)
		}
		in.lastDue = q.due
	}
}

// sightings remember when the log was first seen to reach each of some offsets, in ascending order.
type sightings struct{ fifo.Queue[sighting] }

type sighting struct {
	end int64
	at  time.Duration
}

// add notes that the log reaches end. It keeps at most 64 sightings for a delay, and only one that is older.
func (s *sightings) add(end int64, now, delay time.Duration) {
	for s.Len() > 1 && now-s.At(1).at >= delay {
		s.Pop()
	}
	if last := s.Len() - 1; last < 0 || end > s.At(last).end && now-s.At(last).at >= delay/64 {
		s.Push(sighting{end, now})
	}
}

// first returns when offset was first seen, and forgets the offsets below it.
func (s *sightings) first(offset int64) (at time.Duration, ok bool) {
	for s.Len() > 0 && s.At(0).end <= offset {
		s.Pop()
	}
	if s.Len() == 0 {
		return 0, false
	}
	return s.At(0).at, true
}
