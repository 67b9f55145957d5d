package group

import (
	"cmp"
	"context"
	"maps"
	"math"
	"time"

	"github.com/shunt/shunt/internal/cluster"
	"github.com/shunt/shunt/internal/offsets"
	"github.com/shunt/shunt/internal/pace"
	"github.com/shunt/shunt/internal/progress"
)

const (
	// renewEvery is how often progress is renewed, unless the broker is known to keep it for less than four times that.
	renewEvery = time.Hour
	// renewAgain is how soon a renewal that has failed is tried again, at the latest.
	renewAgain = 5 * time.Minute
)

// A renewer keeps the progress of replays from expiring. That is up to the owner of each registered topic's first partition.
type renewer struct {
	m    *Member
	jobs map[*claim]*renewal
}

type renewal struct {
	at   time.Time                            // of its next step
	seen map[cluster.Partition]cluster.Stored // by the first of its two steps; nil before that
}

func (m *Member) renewProgress(ctx context.Context) {
	r := &renewer{m: m}
	pace.Every(ctx, watchInterval, r.round)
}

func (r *renewer) round() {
	_, claims := r.m.current()
	jobs := map[*claim]*renewal{}
	for _, c := range claims {
		if c.id.ID != 0 || r.m.Routes[c.id.Topic].Topic != c.id.Topic || !c.marks.valid() {
			continue
		}
		if jobs[c] = cmp.Or(r.jobs[c], new(renewal)); !time.Now().Before(jobs[c].at) {
			r.step(c, jobs[c])
		}
	}
	r.jobs = jobs
}

// step looks at a topic's progress, or renews what has not changed since it looked.
func (r *renewer) step(c *claim, job *renewal) {
	m, route := r.m, r.m.Routes[c.id.Topic]
	group, seen := offsets.ProgressGroup(m.Group, route.Topic), job.seen
	heads, err := m.admin.Load(group, nil)
	if job.seen = nil; len(heads) > 0 && seen == nil {
		job.seen, job.at = heads, time.Now().Add(progress.UntouchedFor)
		return
	}
	if err == nil {
		maps.DeleteFunc(heads, func(p cluster.Partition, head cluster.Stored) bool { return head != seen[p] })
		err = progress.Renew(m.admin, group, heads)
	}
	if err == nil {
		err = r.foreseeDenial(group, route.Chain.DLQ)
	}
	m.setOwner(c, offsets.CannotRenew, cluster.Denied(err))

	wait := renewEvery
	if err != nil {
		wait = renewAgain
	}
	if retention, ok := m.admin.OffsetRetention(group); ok {
		wait = min(wait, retention/4)
	}
	job.at = time.Now().Add(wait)
	if err != nil && seen != nil && m.ctx.Err() == nil {
		m.Log.Warn("could not renew the progress of replays; if it expires, messages that were dealt with await replay again",
			"group", m.Group, "topic", route.Topic, "error", err)
	}
}

// foreseeDenial returns the denial that a renewal would meet, as far as reading shows that, or nil.
// So the command can warn before there is any progress to lose, and an idle member still commits nothing.
func (r *renewer) foreseeDenial(group, dlq string) error {
	err := progress.MaySeePages(r.m.admin, group)
	if err == nil && dlq != "" { // a commit for a topic takes Read on it
		scanner := r.m.admin.NewScanner()
		defer scanner.Close()
		_, err = scanner.Read(r.m.ctx, cluster.Partition{Topic: dlq}, math.MaxInt64)
	}
	if !cluster.Denied(err) {
		return nil
	}
	return err
}
