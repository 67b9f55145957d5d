package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/shunt/shunt"
	"github.com/shunt/shunt/cmd/shunt/internal/escape"
	"github.com/shunt/shunt/internal/replay"
)

// batchSize is how many records of a partition one publish takes.
const batchSize = 2000

// A replaying is one run of replay.
type replaying struct {
	dlq    string // empty for drops alone
	to     string
	filter filter
	dryRun bool
	rate   float64
	yes    bool
}

func replayCommand(app *app) *cobra.Command {
	var r replaying
	cmd := &cobra.Command{
		Use:   "replay {DLQ | --group GROUP} --to TOPIC",
		Short: "Publish dead letters and recorded drops again",
		Long: `Publish a topic's dead letters and recorded drops again, with a fresh retry
budget and their original coordinates. Each key keeps its order.

Sent to one of the topic's retry topics, they reach only the group that failed
them. Sent to the original topic, they reach every group, so that needs
confirming. --group and --topic are needed only where several are possible.

Progress is shared with Router.Replay, in the group GROUP.shunt-replay.TOPIC.
A run that was stopped resumes, what was published is not published again, and
what was filtered out stays available.

` + filterHelp,
		Example: `  shunt replay orders.dlq --to orders.retry --dry-run
  shunt replay orders.dlq --to orders.retry --since 2h --error timeout --rate 100
  shunt replay shared.dlq --group billing --to orders --yes

  # Recorded drops, where there is no DLQ
  shunt replay --group billing --to orders.retry`,
		Args: optionalDLQ(&r.dlq),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := r.prepare(); err != nil {
				return usageError(cmd, err)
			}
			return app.connected(cmd.Context(), r.run)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&r.to, "to", "", "the `topic` to publish to: a retry topic, or the original one")
	flags.BoolVar(&r.dryRun, "dry-run", false, "count only, and write nothing")
	flags.Float64Var(&r.rate, "rate", 0, "publish at most `n` records a second")
	flags.BoolVarP(&r.yes, "yes", "y", false, "do not ask for confirmation")
	r.filter.register(flags)
	return cmd
}

func (r *replaying) prepare() error {
	switch {
	case r.dlq == "" && r.filter.group == "":
		return errors.New("name a DLQ, or give --group to replay a group's recorded drops")
	case r.to == "":
		return errors.New("--to is missing; name one of the topic's retry topics, or the topic itself")
	case r.to == r.dlq:
		return fmt.Errorf("--to %s is the DLQ itself; name a retry topic or the original topic", r.to)
	case !(r.rate >= 0) || math.IsInf(r.rate, 0):
		return fmt.Errorf("--rate is %v; give records a second, or 0 for no limit", r.rate)
	}
	return r.filter.prepare()
}

func (r *replaying) run(ctx context.Context, s *session) error {
	target, err := s.target(ctx, r.to)
	if err != nil {
		return err
	}
	sources, err := s.sources(ctx, r.dlq, r.filter.origin, target)
	if errors.Is(err, errNothing) {
		fmt.Fprintln(s.out, "Nothing to replay.")
		return nil
	} else if err != nil {
		return err
	}
	doubt, err := target.check(origin{sources.Group, sources.Topic})
	if err != nil {
		return err
	}
	if doubt != "" && (r.yes || r.dryRun) {
		s.note("%s", doubt)
		doubt = ""
	}
	if doubt != "" && !s.attended {
		return fmt.Errorf("%s\nThere is no terminal to confirm this on; add --yes to go ahead.", doubt) //nolint:staticcheck,revive // sentences for the user
	}

	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	out, err := newRepublisher(s, sources, target, abort)
	if err != nil {
		return err
	}
	defer out.Close()
	router, err := s.router(sources, out.handle)
	if err != nil {
		return err
	}
	return r.replay(ctx, s, router, sources, doubt)
}

// router returns a router that knows of the topic what Replay needs. It is never run.
func (s *session) router(sources replay.Sources, handler shunt.BatchHandlerFunc) (_ *shunt.Router, err error) {
	router, err := shunt.New(s.brokers, sources.Group, shunt.WithSaramaConfig(s.config), shunt.WithLogger(s.logger()),
		shunt.WithBufferLimit(64<<20))
	if err != nil {
		return nil, err
	}
	var steps []shunt.RetryStep
	for _, topic := range slices.DeleteFunc(slices.Clone(sources.Consumed), func(t string) bool { return t == sources.Topic }) {
		steps = append(steps, shunt.RetryTopic(topic, 0, 1))
	}
	opts := []shunt.TopicOption{shunt.WithRetry(steps...), shunt.WithBatch(batchSize, 10*time.Millisecond)}
	if sources.DLQ != "" {
		opts = append(opts, shunt.WithDLQ(sources.DLQ))
	}
	defer func() {
		if v := recover(); v != nil { // Register panics on a bad name, and these come from flags and records
			err = fmt.Errorf("%v", v)
		}
	}()
	return router.Register(shunt.NewBatchTopic(sources.Topic, handler, opts...)), nil
}

// replay counts first if anyone is to see the count, has the doubt confirmed if there is one, and publishes.
func (r *replaying) replay(ctx context.Context, s *session, router *shunt.Router, sources replay.Sources, doubt string) error {
	opts := shunt.ReplayOptions{PerSecond: r.rate, Filter: func(msg *shunt.Message) bool {
		return r.filter.matches(msg.Timestamp, msg.Key, msg.Retry.LastError)
	}}
	describe := func(n int) string {
		return escape.Text(fmt.Sprintf("%s of %s, group %s, to %s", count(n, "record"), sources.Topic, sources.Group, r.to))
	}
	var planned shunt.ReplayResult
	if r.dryRun || s.watched {
		var err error
		if planned, err = router.Replay(ctx, sources.Topic, shunt.ReplayOptions{Filter: opts.Filter, DryRun: true}); err != nil {
			return err
		}
	}
	if r.dryRun {
		fmt.Fprintf(s.out, "Would publish %s.\n", describe(planned.Matched))
		s.reportGone(planned.Gone)
		return nil
	}
	if doubt != "" && planned.Matched > 0 {
		s.note("%s", doubt)
		if err := s.confirm(ctx, "Publish "+describe(planned.Matched)+"?"); err != nil {
			return err
		}
	} else if doubt != "" {
		opts.Filter = func(*shunt.Message) bool { return false } // one that has arrived since was not confirmed
	}
	if planned.Matched > 0 {
		opts.Progress = s.progress(planned.Matched)
	}

	res, err := router.Replay(ctx, sources.Topic, opts)
	s.eraseLine()
	if err == nil || res.Matched > 0 {
		fmt.Fprintf(s.out, "Published %s.\n", describe(res.Succeeded))
		s.reportGone(res.Gone)
	}
	if err != nil && res.Succeeded > 0 {
		s.note("Run the same command again to resume.")
	}
	if err == nil && res.Failed > 0 {
		err = fmt.Errorf("too large for %s: %s, left for a later replay; raise its max.message.bytes, or use Router.Replay",
			r.to, count(res.Failed, "record"))
	}
	return err
}

// progress returns a function that draws a bar on the terminal.
func (c *console) progress(total int) func(shunt.ReplayResult) {
	bar := progressbar.NewOptions(total, progressbar.OptionSetWriter(c.err), progressbar.OptionSetWidth(24),
		progressbar.OptionShowCount(), progressbar.OptionShowIts(), progressbar.OptionSetItsString("records"))
	return func(res shunt.ReplayResult) { _ = bar.Set(min(res.Succeeded+res.Failed, total)) }
}
