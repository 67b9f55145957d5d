package main

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"
)

// mostErrors bounds the rows of a count, since errors that quote an ID are all different.
const mostErrors = 10_000

// An errorPrinter counts records by origin and error, and writes the commonest first.
type errorPrinter struct {
	*grid
	tallies map[cause]*tally
}

type cause struct {
	origin
	text string
}

type tally struct {
	cause
	count int
	last  time.Time
}

func newErrorPrinter(con *console) *errorPrinter {
	return &errorPrinter{tallies: map[cause]*tally{}, grid: newGrid(con,
		column{title: "COUNT", numeric: true}, column{title: "GROUP"}, column{title: "ORIGIN"}, timeColumn("LAST"), column{title: "ERROR"},
	)}
}

func (p *errorPrinter) print(r *record) error {
	c := cause{r.origin(), r.meta.LastError}
	t := p.tallies[c]
	if t == nil && len(p.tallies) >= mostErrors {
		c = cause{text: "(other errors)"}
		t = p.tallies[c]
	}
	if t == nil {
		t = &tally{cause: c}
		p.tallies[c] = t
	}
	t.count++
	if r.Timestamp.After(t.last) {
		t.last = r.Timestamp
	}
	return nil
}

func (p *errorPrinter) flush() error {
	for _, t := range slices.SortedFunc(maps.Values(p.tallies), commonestFirst) {
		if err := p.add(strconv.Itoa(t.count), t.group, t.topic, timeCell(t.last), t.text); err != nil {
			return err
		}
	}
	return p.grid.flush()
}

func commonestFirst(a, b *tally) int {
	return cmp.Or(cmp.Compare(b.count, a.count), cmp.Compare(a.text, b.text), cmp.Compare(a.group, b.group), cmp.Compare(a.topic, b.topic))
}
