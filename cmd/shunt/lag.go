package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
)

func lagCommand(app *app) *cobra.Command {
	var group string
	var topics []string
	var output outputFlag
	cmd := &cobra.Command{
		Use:   "lag GROUP",
		Short: "Show a group's lag, retries, parked messages and drops, and what each partition waits at",
		Long: `Show for each topic of a group:

  RETRY OF  for a retry topic, the topic whose retries it holds
  LAG       the records past the group's commit that are not finished
  OVERDUE   those of a retry topic that are due; the rest wait as they should
  LATE BY   how long ago the oldest of them was due
  DROPS     the recorded drops that await replay
  PARKED    the parked messages, which are not lag, and their KEYS

A second table names the message at the commit of each partition that is behind,
and the one that has been parked there the longest. "shunt skip" takes its ORIGIN.

The topics are those that the group has commits for or its members subscribe to.`,
		Example: `  shunt lag billing
  shunt lag billing --output jsonl | jq 'select(.overdue > 0 or .drops > 0)'`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 && group == "" {
				group, args = args[0], nil
			}
			if group == "" || len(args) > 0 {
				return usageError(cmd, errors.New("name one consumer group"))
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			return app.connected(cmd.Context(), func(ctx context.Context, s *session) error {
				return s.showLag(ctx, group, topics, output.form)
			})
		},
	}
	cmd.Flags().StringVarP(&group, "group", "g", "", "the consumer `group`, in place of the argument")
	cmd.Flags().StringSliceVarP(&topics, "topic", "t", nil, "show this `topic` too, though the group has no commit for it")
	output.register(cmd, asTable, asJSONL)
	return cmd
}

func (s *session) showLag(ctx context.Context, group string, topics []string, form string) error {
	members, subscribed, err := s.members(ctx, group)
	if err != nil {
		return err
	}
	backlogs, err := s.backlogs(ctx, group, append(topics, subscribed...))
	if err != nil {
		return err
	}
	if form == asJSONL {
		return s.lagAsJSON(backlogs)
	}
	if err := s.lagAsTable(backlogs); err != nil {
		return err
	}
	for _, b := range backlogs {
		if b.parked > 0 {
			s.note("To list what is parked for %s: shunt ls %s", b.topic, b.parkingTopic)
		}
	}
	s.note("Group %s has %s.", group, count(members, "member"))
	return nil
}

func (c *console) lagAsTable(backlogs []*backlog) error {
	g := newGrid(c, column{title: "TOPIC"}, column{title: "RETRY OF"}, column{title: "LAG", numeric: true},
		column{title: "OVERDUE", numeric: true}, column{title: "LATE BY", numeric: true}, column{title: "DROPS", numeric: true},
		column{title: "PARKED", numeric: true}, column{title: "KEYS", numeric: true})
	for _, b := range backlogs {
		var overdue, late string
		if b.role.kind == retryTopic {
			overdue = fmt.Sprint(b.overdue)
		}
		if b.overdue > 0 {
			late = b.late.Round(time.Second).String()
		}
		if err := g.add(b.topic, b.role.topic, fmt.Sprint(b.lag), overdue, late, fmt.Sprint(b.drops), fmt.Sprint(b.parked), fmt.Sprint(b.parkedKeys)); err != nil {
			return err
		}
	}
	if err := g.flush(); err != nil {
		return err
	}
	return c.frontsAsTable(backlogs)
}

func (c *console) lagAsJSON(backlogs []*backlog) error {
	var out []byte
	for _, b := range backlogs {
		out = appendText(append(out, `{"topic":`...), b.topic)
		out = appendText(append(out, `,"retry_of":`...), b.role.topic)
		out = fmt.Appendf(out, `,"lag":%d,"overdue":%d,"late_seconds":%.3f,"drops":%d,"parked":%d,"parked_keys":%d`,
			b.lag, b.overdue, b.late.Seconds(), b.drops, b.parked, b.parkedKeys)
		out = append(appendFronts(append(out, `,"waits_at":`...), b.fronts), "}\n"...)
	}
	_, err := c.out.Write(out)
	return err
}
