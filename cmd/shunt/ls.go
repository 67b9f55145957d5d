package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/IBM/sarama"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/shunt/shunt/internal/header"
)

// screenful is the limit of a table on a terminal, unless --limit is given.
const screenful = 50

// A listing is one run of ls.
type listing struct {
	dlq     string // empty for drops
	filter  filter
	pending bool
	output  outputFlag
	limit   int

	shown int
}

// A record is a dead letter or a drop, with what is known of its history.
type record struct {
	*sarama.ConsumerMessage
	meta header.Meta
}

func (r *record) origin() origin { return origin{r.meta.Group, r.meta.OriginalTopic} }

// A printer writes records in one form of output. It does not keep the record that it is given.
type printer interface {
	print(*record) error
	flush() error
}

func lsCommand(app *app) *cobra.Command {
	var l listing
	cmd := &cobra.Command{
		Use:     "ls {DLQ | --group GROUP}",
		Aliases: []string{"list"},
		Short:   "List a DLQ's records, or a group's recorded drops",
		Long: `List a DLQ's records or, with --group alone, the recorded drops that await
replay, by partition and then by offset. A DLQ keeps the records that were
replayed; --pending leaves them out.

The table shortens keys, values and errors. "errors" counts records by error.
"jsonl" has exact bytes: a key or value that is not UTF-8 is under key_base64
or value_base64.

` + filterHelp,
		Example: `  shunt ls orders.dlq --output errors
  shunt ls orders.dlq --since 2h --error timeout
  shunt ls orders.dlq --pending
  shunt ls orders.dlq --key order-17 --output jsonl | jq .
  shunt ls --group billing`,
		Args: optionalDLQ(&l.dlq),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := l.prepare(); err != nil {
				return usageError(cmd, err)
			}
			if !cmd.Flags().Changed("limit") && l.output.form == asTable && app.width > 0 {
				l.limit = screenful
			}
			return app.connected(cmd.Context(), l.run)
		},
	}
	cmd.Flags().SortFlags = false
	l.filter.register(cmd.Flags())
	cmd.Flags().BoolVar(&l.pending, "pending", false, "only dead letters that still await replay")
	cmd.Flags().IntVarP(&l.limit, "limit", "n", 0, fmt.Sprintf("stop after `n` records; 0 for all (a table on a terminal stops at %d)", screenful))
	l.output.register(cmd, asTable, asErrors, asJSONL)
	return cmd
}

func (l *listing) prepare() error {
	switch {
	case l.dlq == "" && l.filter.group == "":
		return errors.New("name a DLQ, or give --group to list a group's recorded drops")
	case l.limit < 0:
		return fmt.Errorf("--limit is %d; give a number of records, or 0 for all", l.limit)
	}
	return l.filter.prepare()
}

var errLimit = errors.New("limit reached")

func (l *listing) run(ctx context.Context, s *session) error {
	find, noun := l.deadLetters, "dead letter"
	if l.dlq == "" {
		find, noun = l.drops, "recorded drop"
	} else if l.pending {
		noun = "pending dead letter"
	}
	parts, err := find(ctx, s)
	if err != nil {
		return err
	}
	out := l.printer(s.console)
	err = l.list(ctx, s, parts, out)
	if err := out.flush(); err != nil {
		return err
	}
	switch {
	case errors.Is(err, errLimit):
		s.note("Stopped after %s. --limit 0 lists all, and --output errors counts them.", count(l.shown, noun))
	case err != nil:
		return err
	case l.output.form != asJSONL:
		s.note("%s.", count(l.shown, noun))
	}
	return nil
}

func (l *listing) printer(con *console) printer {
	switch l.output.form {
	case asJSONL:
		return &jsonPrinter{out: con.out}
	case asErrors:
		return newErrorPrinter(con)
	default:
		return newRecordPrinter(con, l.dlq == "")
	}
}

// list prints the parts in order, and fetches while it prints.
func (l *listing) list(ctx context.Context, s *session, parts []part, out printer) error {
	type fetch struct {
		part *part
		recs []*sarama.ConsumerMessage
	}
	fetches := make(chan fetch, 1)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(fetches)
		for _, p := range parts {
			err := s.client.Scan(ctx, p.Partition, p.want, func(recs []*sarama.ConsumerMessage, _ int64) error {
				select {
				case fetches <- fetch{&p, recs}:
					return nil
				case <-ctx.Done():
					return ctx.Err()
				}
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
	group.Go(func() error {
		for f := range fetches {
			if err := l.show(f.part, f.recs, out); err != nil {
				return err
			}
		}
		return nil
	})
	return group.Wait()
}

func (l *listing) show(p *part, recs []*sarama.ConsumerMessage, out printer) error {
	var r record
	for _, rec := range recs {
		r.ConsumerMessage = rec
		p.describe(&r)
		if !l.filter.admits(r.origin()) || !l.filter.matches(r.Timestamp, r.Key, r.meta.LastError) {
			continue
		}
		if p.awaits != nil {
			if awaits, err := p.awaits(&r); err != nil {
				return err
			} else if !awaits {
				continue
			}
		}
		if l.shown == l.limit && l.limit > 0 {
			return errLimit
		}
		l.shown++
		if err := out.print(&r); err != nil {
			return err
		}
	}
	return nil
}
