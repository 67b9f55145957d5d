package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shunt/shunt/internal/chaos/check"
	"github.com/shunt/shunt/internal/chaos/journal"
)

// A run is one fault run, from the start of its traffic to its outcome.
type run struct {
	options
	cluster *cluster
	fleet   *fleet
	traffic *traffic

	began  time.Time
	rounds []round
}

// A round is some faults that overlapped, and the calm after them.
type round struct {
	faults []string
	calm   check.Calm
}

// perform carries out a run, with dir for its files. It returns an outcome if the
// run got as far as the check.
func perform(ctx context.Context, opts options, dir string) (_ *outcome, err error) {
	r := &run{options: opts, began: time.Now()}
	r.logf("seed %d: building the router and starting %d brokers", r.seed, brokers)
	binary, err := buildRouter(ctx, dir, r.mutant)
	if err != nil {
		return nil, err
	}
	if r.cluster, err = startCluster(ctx); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, r.cluster.close()) }()

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	r.fleet = &fleet{binary: binary, dir: dir, crashed: cancel, args: []string{
		"-brokers", strings.Join(r.cluster.Addrs(), ","), "-seed", fmt.Sprint(r.seed),
	}}
	defer r.fleet.abort()

	if err := r.exercise(ctx); err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return nil, err
	}
	return r.judge(ctx)
}

func (r *run) logf(format string, args ...any) {
	fmt.Printf("%s  %s\n", time.Now().Format("15:04:05.0"), fmt.Sprintf(format, args...))
}

// exercise puts the routers through the faults, lets them finish, and replays their drops.
func (r *run) exercise(ctx context.Context) (err error) {
	if err := r.fleet.start(r.mode.watched); err != nil {
		return err
	}
	if r.traffic, err = startTraffic(ctx, r.mode.rate, r.cluster.clientOptions()); err != nil {
		return err
	}
	if err := errors.Join(r.inflictRounds(ctx), r.traffic.finish(ctx)); err != nil {
		return err
	}
	r.logf("traffic has ended: working off the backlog, then replaying drops")
	if err := r.cluster.awaitIdle(ctx); err != nil {
		return err
	}
	if err := r.fleet.stop(ctx); err != nil {
		return err
	}
	return r.fleet.replay(ctx)
}

func (r *run) inflictRounds(ctx context.Context) error {
	if _, err := r.recover(ctx); err != nil {
		return err
	}
	s, start := newSchedule(r.mode, r.seed), time.Now()
	for !s.done() || len(r.traffic.acknowledged()) < r.mode.records || time.Since(start) < r.mode.duration {
		faults, err := r.inflict(ctx, s.next())
		if err != nil {
			return err
		}
		calm, err := r.recover(ctx)
		if err != nil {
			return err
		}
		r.rounds = append(r.rounds, round{faults, calm})
		sleep(ctx, r.mode.rest)
	}
	return nil
}

// inflict returns the names of a round's faults once they have all ended.
func (r *run) inflict(ctx context.Context, blows []blow) ([]string, error) {
	if err := r.cluster.restoreLeaders(ctx); err != nil {
		return nil, err
	}
	g, ctx := errgroup.WithContext(ctx)
	var names []string
	for _, b := range blows {
		names = append(names, b.name)
		g.Go(func() error {
			sleep(ctx, b.after)
			r.logf("round %d: %s", len(r.rounds)+1, b.name)
			if err := b.inflict(r, ctx, b.dice); err != nil {
				return fmt.Errorf("%s: %w", b.name, err)
			}
			return nil
		})
	}
	return names, g.Wait()
}

// recover waits until all is well. Without that wait, a later restart could cure
// a router that would never have recovered by itself.
func (r *run) recover(ctx context.Context) (calm check.Calm, err error) {
	calm.At = time.Now()
	if calm.Ends, err = r.cluster.ends(ctx); err != nil {
		return calm, err
	}
	if err := r.cluster.awaitHealth(ctx, calm.Ends); err != nil {
		return calm, err
	}
	r.logf("all is well after %v, at %d records", tenths(time.Since(calm.At)), len(r.traffic.acknowledged()))
	return calm, nil
}

func (r *run) judge(ctx context.Context) (*outcome, error) {
	r.logf("reading the topics and the journals")
	evidence, err := r.gather(ctx)
	if err != nil {
		return nil, err
	}
	o := &outcome{options: r.options, Report: check.Check(evidence), rounds: r.rounds, took: time.Since(r.began)}
	if !r.mode.watched {
		return o, nil
	}
	samples, err := journal.Read[journal.Sample](r.fleet.samplesFile())
	if err == nil {
		o.trends, err = check.Trends(samples)
	}
	return o, err
}

func (r *run) gather(ctx context.Context) (e check.Evidence, err error) {
	e.Acks = r.traffic.acknowledged()
	for _, round := range r.rounds {
		e.Calms = append(e.Calms, round.calm)
	}
	if e.Processes, err = r.fleet.calls(); err != nil {
		return e, err
	}
	err = eventually(ctx, "read the commits", func(ctx context.Context) (err error) {
		e.Commits, err = r.cluster.commits(ctx)
		return err
	})
	if err != nil {
		return e, err
	}
	ends, err := r.cluster.ends(ctx)
	if err != nil {
		return e, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	e.Logs, err = check.ReadLogs(ctx, ends, r.cluster.clientOptions()...)
	return e, err
}
