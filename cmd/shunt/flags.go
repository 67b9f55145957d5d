package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shunt/shunt"
	"github.com/shunt/shunt/cmd/shunt/internal/moment"
)

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w\nSee '%s --help'.", err, cmd.CommandPath()) //nolint:staticcheck,revive // the last words that the user reads
}

// optionalDLQ accepts one argument or none, and puts it in dlq.
func optionalDLQ(dlq *string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) > 1 {
			return usageError(cmd, fmt.Errorf("expected one DLQ, got %q; put quotes around a value with spaces", args))
		}
		if len(args) == 1 {
			if *dlq = strings.TrimSpace(args[0]); *dlq == "" {
				return usageError(cmd, fmt.Errorf("the DLQ's name is %q", args[0]))
			}
		}
		return nil
	}
}

// The forms of output.
const (
	asTable  = "table"
	asErrors = "errors"
	asJSONL  = "jsonl"
)

// An outputFlag is one of some forms of output, in any case.
type outputFlag struct {
	form    string
	allowed []string
}

func (f *outputFlag) register(cmd *cobra.Command, allowed ...string) {
	f.form, f.allowed = allowed[0], allowed
	cmd.Flags().VarP(f, "output", "o", "one of "+strings.Join(allowed, ", "))
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp))
}

func (f *outputFlag) Type() string   { return "form" }
func (f *outputFlag) String() string { return f.form }

func (f *outputFlag) Set(text string) error {
	if f.form = strings.ToLower(strings.TrimSpace(text)); f.form == "json" || f.form == "ndjson" {
		f.form = asJSONL
	}
	if !slices.Contains(f.allowed, f.form) {
		return fmt.Errorf("use one of %s", strings.Join(f.allowed, ", "))
	}
	return nil
}

// A textFlag is text that is not blank, so that a shell variable left unset cannot widen a filter.
type textFlag string

func (f *textFlag) Type() string   { return "text" }
func (f *textFlag) String() string { return string(*f) }

func (f *textFlag) Set(text string) error {
	if strings.TrimSpace(text) == "" {
		return errors.New("give a value, or leave the flag out")
	}
	*f = textFlag(text)
	return nil
}

// An originsFlag is a set of origins, which may be separated by commas or lines. It is nil until it is set.
type originsFlag map[shunt.Origin]bool

func (f *originsFlag) Type() string   { return "origin" }
func (f *originsFlag) String() string { return "" }

func (f *originsFlag) Set(text string) error {
	if *f == nil {
		*f = originsFlag{}
	}
	for part := range strings.SplitSeq(strings.ReplaceAll(strings.TrimSpace(text), "\n", ","), ",") {
		var origin shunt.Origin
		if err := origin.UnmarshalText([]byte(part)); err != nil {
			return err
		}
		(*f)[origin] = true
	}
	return nil
}

// A timeFlag is a time as people type it. It is zero until it is set.
type timeFlag struct{ time.Time }

func (f *timeFlag) Type() string { return "time" }

func (f *timeFlag) String() string {
	if f.IsZero() {
		return ""
	}
	return f.Format(time.RFC3339)
}

func (f *timeFlag) Set(text string) (err error) {
	f.Time, err = moment.Parse(text, time.Now())
	return err
}
