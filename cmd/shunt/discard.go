package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/shunt/shunt"
)

func discardCommand(app *app) *cobra.Command {
	var c choice
	cmd := &cobra.Command{
		Use:   "discard {DLQ | --group GROUP}",
		Short: "Mark dead letters and recorded drops as dealt with, and run none",
		Long: `Mark a topic's dead letters and recorded drops as dealt with. They stop being
pending, and no replay takes them. No record is deleted, and no handler is called.
--group and --topic are needed only where several are possible.

` + filterHelp,
		Example: `  shunt discard orders.dlq --error 'unknown currency' --dry-run
  shunt discard orders.dlq --origin orders/3/1042 --yes
  shunt discard --group billing --until 30d`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if c.dlq == "" && c.filter.group == "" {
				return usageError(cmd, errors.New("name a DLQ, or give --group to discard a group's recorded drops"))
			}
			if err := c.filter.prepare(); err != nil {
				return usageError(cmd, err)
			}
			return app.connected(cmd.Context(), c.discard)
		},
	}
	cmd.Flags().SortFlags = false
	c.register(cmd)
	return cmd
}

func (c *choice) discard(ctx context.Context, s *session) error {
	sources, err := s.sources(ctx, c.dlq, c.filter.scope, target{})
	if errors.Is(err, errNothing) {
		fmt.Fprintln(s.out, "Nothing to discard.")
		return nil
	} else if err != nil {
		return err
	}
	_, err = c.carryOut(ctx, s, deed{
		verb: "Discard", past: "Discarded", doubt: "No replay takes a record that has been discarded.",
		sources: sources, opts: shunt.ReplayOptions{Discard: true},
	})
	return err
}
