package demo

import (
	"context"
	"errors"
	"fmt"
	"sync"
)

// Consumer is the script of examples/consumer.
var Consumer = Script{
	intro: `Produced four orders:
  order-1  is charged at once
  order-2  times out once, and recovers inline
  order-3  times out three times, and recovers through orders.retry
  order-4  has an expired card, and reaches orders.dlq`,
	group: "billing", topics: []string{"orders"}, dlq: "orders.dlq",
	records: func() (recs []record) {
		for i, card := range []string{"good", "shaky", "slow", "expired"} {
			id := fmt.Sprint("order-", i+1)
			recs = append(recs, record{"orders", id, fmt.Sprintf(`{"id":%q,"card":%q}`, id, card)})
		}
		return recs
	},
}

// Gateway stands in for a payment gateway.
var Gateway = &gateway{timeouts: map[string]int{"shaky": 1, "slow": 3}}

type gateway struct {
	mu       sync.Mutex
	timeouts map[string]int // that each card has yet to run into
}

// Charge refuses the card "expired", and times out on the first calls for "shaky" and "slow".
func (g *gateway) Charge(_ context.Context, card string) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case card == "expired":
		return errors.New("card expired")
	case g.timeouts[card] > 0:
		g.timeouts[card]--
		return errors.New("gateway timed out")
	}
	return nil
}
