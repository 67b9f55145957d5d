package main

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/shunt/shunt"
	"github.com/shunt/shunt/internal/header"
)

const filterHelp = `A time is a date (2027-01-02, meaning its start), a date and time, a time of
day, RFC 3339, or an age (2h, 3d); without a zone it is local. It is compared
with the record's timestamp, which for a dead letter is when it failed.`

// A scope says whose message a record is: a group's, from one of its registered topics.
// An empty field is unknown, or in a filter matches all.
type scope struct{ group, topic string }

// admits reports whether a record of the other scope is one of o's. As for Router.Replay, a
// record that names no group belongs to every group.
func (o scope) admits(other scope) bool {
	return (o.topic == "" || o.topic == other.topic) && (o.group == "" || other.group == "" || o.group == other.group)
}

// A filter chooses records, in the same way for ls, replay and discard.
type filter struct {
	scope
	since, until      timeFlag
	keys, encodedKeys []string
	errorText         string
	origins           originsFlag

	// Errors come in runs, so the last verdict is kept.
	lastError   string
	lastMatched bool
}

func (f *filter) register(flags *pflag.FlagSet) {
	flags.VarP((*textFlag)(&f.group), "group", "g", "the consumer `group` that gave up on them")
	flags.VarP((*textFlag)(&f.topic), "topic", "t", "the original `topic`")
	flags.Var(&f.since, "since", "only those at or after this time")
	flags.Var(&f.until, "until", "only those before this time")
	flags.StringArrayVarP(&f.keys, "key", "k", nil, "only those with exactly this `key`; may be repeated")
	flags.StringArrayVar(&f.encodedKeys, "key-base64", nil, "the same for a binary `key`, in base64")
	flags.VarP((*textFlag)(&f.errorText), "error", "e", "only those whose error contains this `text`, in any case")
	flags.Var(&f.origins, "origin", "only those with this `origin`, as in orders/3/1042; may be repeated")
}

// prepare checks the flags, and must be called before matches.
func (f *filter) prepare() error {
	if !f.until.IsZero() && !f.since.Before(f.until.Time) {
		return fmt.Errorf("--since (%s) is not before --until (%s), so nothing can match", &f.since, &f.until)
	}
	for _, encoded := range f.encodedKeys {
		key, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "="))
		if err != nil {
			return fmt.Errorf("--key-base64 %q: %w", encoded, err)
		}
		f.keys = append(f.keys, string(key))
	}
	f.errorText = strings.ToLower(f.errorText)
	f.lastMatched = f.errorText == ""
	return nil
}

// matches applies all but the scope. It is not safe for concurrent use.
func (f *filter) matches(at time.Time, key []byte, errorText string, origin header.Origin) bool {
	if f.origins != nil && !f.origins[shunt.Origin(origin)] {
		return false
	}
	if at.Before(f.since.Time) || !f.until.IsZero() && !at.Before(f.until.Time) {
		return false
	}
	if f.keys != nil && (key == nil || !slices.Contains(f.keys, string(key))) {
		return false
	}
	if f.errorText != "" && errorText != f.lastError {
		f.lastError, f.lastMatched = errorText, strings.Contains(strings.ToLower(errorText), f.errorText) ||
			strings.Contains(f.errorText, blank) && strings.Contains(strings.ToLower(mask(errorText)), f.errorText)
	}
	return f.lastMatched
}
