// Ordering posts the entries of one partition to many accounts at once, and keeps each account's
// in order. An entry that fails holds up its own account and no other.
//
//	go run ./examples/ordering                          # on an embedded broker; ends by itself
//	go run ./examples/ordering -brokers localhost:9092  # on your Kafka, until Ctrl-C
package main

import (
	"context"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/shunt/shunt"
	"github.com/shunt/shunt/examples/internal/demo"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := demo.Ordering.Play(ctx, run) // in your own program: run(ctx, brokers)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, brokers []string) error {
	router, err := shunt.New(brokers, "ledger", shunt.WithWorkers(64))
	if err != nil {
		return err
	}
	router.Register(shunt.NewTopic("entries", shunt.JSON(post),
		shunt.WithOrdering(shunt.ByKey),
		// Retrying in place keeps the order; a retry topic would let later entries pass.
		shunt.WithRetry(shunt.InProcess(shunt.Forever)),
		// For a value that is not JSON, which no retry can cure.
		shunt.WithDLQ("entries.dlq"),
	))
	if err := router.CreateTopics(ctx); err != nil {
		return err
	}
	return router.RunContext(ctx)
}

type entry struct {
	Number int `json:"number"`
}

// post is called for many keys at once, and never twice at once for the same one.
func post(ctx context.Context, msg *shunt.Message, e entry) error {
	return demo.Ledger.Post(ctx, string(msg.Key), e.Number)
}
