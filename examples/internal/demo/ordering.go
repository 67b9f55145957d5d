package demo

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

// Ordering is the script of examples/ordering.
var Ordering = Script{
	intro: "Produced 10 entries for each of 8 accounts, all on one partition.\n" +
		"Posting one takes 100ms, and entry 4 of account-3 fails once.",
	group: "ledger", topics: []string{"entries"}, dlq: "entries.dlq",
	records: func() (recs []record) {
		for i := range 80 {
			recs = append(recs, record{"entries", fmt.Sprint("account-", i%8+1), fmt.Sprintf(`{"number":%d}`, i/8+1)})
		}
		return recs
	},
	report: Ledger.report,
}

// Ledger stands in for a slow database, and notes the order in which it is called.
var Ledger = &ledger{posted: map[string][]int{}, done: map[string]time.Duration{}}

const postTime = 100 * time.Millisecond

type ledger struct {
	mu            sync.Mutex
	start         time.Time
	running, peak int
	failed        bool
	posted        map[string][]int
	done          map[string]time.Duration // from start to each account's last entry
}

// Post takes 100ms. It fails the first time that it is given entry 4 of account-3.
func (l *ledger) Post(ctx context.Context, account string, number int) error {
	l.enter()
	err := sleep(ctx, postTime)

	l.mu.Lock()
	defer l.mu.Unlock()
	l.running--
	if err != nil {
		return err
	}
	if account == "account-3" && number == 4 && !l.failed {
		l.failed = true
		return fmt.Errorf("%s is locked", account)
	}
	l.posted[account], l.done[account] = append(l.posted[account], number), time.Since(l.start)
	return nil
}

func (l *ledger) enter() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.start.IsZero() {
		l.start = time.Now()
	}
	l.running++
	l.peak = max(l.peak, l.running)
}

func (l *ledger) report() {
	l.mu.Lock()
	defer l.mu.Unlock()
	var serial time.Duration
	for _, account := range slices.Sorted(maps.Keys(l.posted)) {
		fmt.Printf("%s  posted %v, done after %.1fs\n", account, l.posted[account], l.done[account].Seconds())
		serial += time.Duration(len(l.posted[account])) * postTime
	}
	fmt.Printf("\nUp to %d entries were posted at once. One at a time, they would have taken %s.\n", l.peak, serial)
}
