package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shunt/shunt"
	"github.com/shunt/shunt/cmd/shunt/internal/escape"
	"github.com/shunt/shunt/internal/replay"
)

const instructionHelp = `It goes through Kafka to the members that own the partitions, so they must be
running. They and you need Read on the groups that begin with GROUP.shunt-replay.`

func skipCommand(app *app) *cobra.Command {
	return &cobra.Command{
		Use:   "skip GROUP ORIGIN",
		Short: "Give up on one message that waits for a retry",
		Long: `Give up on one message that waits for a retry: inline, on a retry topic or parked.
It becomes a dead letter or a recorded drop, and what waited behind it goes on.
"shunt lag" and "shunt ls" show origins. A running attempt is waited out. After
an error, or Ctrl-C, the message is not skipped later.

` + instructionHelp,
		Example: "  shunt skip billing orders/3/1042",
		Args:    groupAnd("the message's origin, as in orders/3/1042"),
		RunE: func(cmd *cobra.Command, args []string) error {
			var at shunt.Origin
			if err := at.UnmarshalText([]byte(args[1])); err != nil {
				return usageError(cmd, err)
			}
			return app.connected(cmd.Context(), func(ctx context.Context, s *session) error { return s.skip(ctx, args[0], at) })
		},
	}
}

func retryCommand(app *app) *cobra.Command {
	return &cobra.Command{
		Use:   "retry GROUP TOPIC",
		Short: "Run a topic's waiting retries now",
		Long: `Make all that waits for a topic due, on every member: backoffs, the delays of its
retry topics, parked messages and an outage's next probe. Those attempts count.
A topic that is paused stays so.

` + instructionHelp,
		Example: "  shunt retry billing orders",
		Args:    groupAnd("one of its main topics"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return app.connected(cmd.Context(), func(ctx context.Context, s *session) error { return s.retryNow(ctx, args[0], args[1]) })
		},
	}
}

// groupAnd accepts a group and one more argument, and trims both.
func groupAnd(second string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		for i := range args {
			args[i] = strings.TrimSpace(args[i])
		}
		if len(args) != 2 || slices.Contains(args, "") {
			return usageError(cmd, fmt.Errorf("name a consumer group, and %s", second))
		}
		return nil
	}
}

func (s *session) skip(ctx context.Context, group string, at shunt.Origin) error {
	chains, err := s.chains(ctx, group)
	if err != nil {
		return err
	}
	// A message that was replayed to another topic has an origin outside the group's.
	i := max(0, slices.IndexFunc(chains, func(c replay.Sources) bool { return slices.Contains(c.Consumed, at.Topic) }))
	router, err := s.router(chains[i], nil)
	if err != nil {
		return err
	}
	slow := time.AfterFunc(6*time.Second, func() { s.note("Still waiting for the message's owner, or for an attempt that is running.") })
	defer slow.Stop()
	if err := router.Skip(ctx, at); err != nil {
		return err
	}
	fmt.Fprintf(s.out, "Skipped %s.\n", at)
	return nil
}

func (s *session) retryNow(ctx context.Context, group, topic string) error {
	chains, err := s.chains(ctx, group)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(chains, func(c replay.Sources) bool { return slices.Contains(c.Consumed, topic) })
	if i < 0 {
		var mains []string
		for _, c := range chains {
			mains = append(mains, c.Topic)
		}
		return fmt.Errorf("group %q does not consume %q; name one of %s", group, topic, strings.Join(mains, ", "))
	}
	router, err := s.router(chains[i], nil)
	if err != nil {
		return err
	}
	if err := router.RetryNow(ctx, chains[i].Topic); err != nil {
		return err
	}
	fmt.Fprintln(s.out, escape.Text(fmt.Sprintf("All that waited for %s in group %s is due now.", chains[i].Topic, group)))
	return nil
}

// chains returns the main topics that group's members subscribe to, each with its retry topics.
func (s *session) chains(ctx context.Context, group string) ([]replay.Sources, error) {
	commits, err := s.commits(ctx, group)
	if err != nil {
		return nil, err
	}
	_, topics, err := s.members(ctx, group)
	switch {
	case err != nil:
		return nil, err
	case len(topics) == 0 && len(commits) == 0:
		return nil, errNoGroup(group)
	case len(topics) == 0:
		return nil, fmt.Errorf("group %q has no running member, or is rebalancing; only a partition's owner can act", group)
	}
	return s.byOwner(ctx, group, topics, commits)
}
