package demo

import (
	"context"
	"fmt"
	"sync"
)

var accounts = []string{"alice", "bob", "carol"}

// Parking is the script of examples/ledger.
var Parking = Script{
	intro: "Produced events 1 to 3 for alice, bob and carol, all on one partition.\n" +
		"The bank refuses bob's event 2 three times, so that one is parked, and his later events wait behind it.",
	group: "accounts", topics: []string{"events"}, dlq: "events.dlq",
	records: func() []record { return events(1, 3) },
	restart: &restart{
		when:    func() bool { return Bank.state().refusals >= 2 },
		says:    "Restarting, with events 4 and 5 for everyone. Bob's attempts and his wait are kept in Kafka.",
		records: func() []record { return events(4, 5) },
	},
	done:   func() bool { return Bank.state().count >= 5*len(accounts) },
	report: Bank.report,
}

func events(first, last int) (recs []record) {
	for number := first; number <= last; number++ {
		for _, account := range accounts {
			recs = append(recs, record{"events", account, fmt.Sprintf(`{"number":%d}`, number)})
		}
	}
	return recs
}

// Bank stands in for a database in which one account is locked for a while.
var Bank = &bank{posted: map[string][]int{}}

type bank struct {
	mu     sync.Mutex
	counts bankCounts
	posted map[string][]int
}

type bankCounts struct{ count, refusals int }

// Post refuses bob's event 2 the first three times.
func (b *bank) Post(_ context.Context, account string, number int) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if account == "bob" && number == 2 && b.counts.refusals < 3 {
		b.counts.refusals++
		return fmt.Errorf("account is locked at event %d", number)
	}
	b.posted[account] = append(b.posted[account], number)
	b.counts.count++
	fmt.Printf("%-6s event %d posted\n", account, number)
	return nil
}

func (b *bank) state() bankCounts {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.counts
}

func (b *bank) report() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, account := range accounts {
		fmt.Printf("%-6s posted %v\n", account, b.posted[account])
	}
}
