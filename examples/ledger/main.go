// Ledger keeps each account's events in order through retries that outlast a restart. One account
// is locked for a while. Its events wait in a parking topic, and the other accounts go on.
//
//	go run ./examples/ledger                          # on an embedded broker; ends by itself
//	go run ./examples/ledger -brokers localhost:9092  # on your Kafka, until Ctrl-C
package main

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/shunt/shunt"
	"github.com/shunt/shunt/examples/internal/demo"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := demo.Parking.Play(ctx, run) // in your own program: run(ctx, brokers)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, brokers []string) error {
	errorsOnly := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	router, err := shunt.New(brokers, "accounts", shunt.WithLogger(errorsOnly))
	if err != nil {
		return err
	}
	router.Register(shunt.NewTopic("events", shunt.JSON(post),
		shunt.WithOrdering(shunt.ByKey),
		// A real service might start at ten seconds, and go up to an hour.
		shunt.WithRetry(shunt.Park("events.parked", 30, shunt.BackoffConfig{Initial: time.Second, Max: 2 * time.Second})),
		shunt.WithDLQ("events.dlq"),
		shunt.WithOnFailure(report),
	))
	if err := router.CreateTopics(ctx); err != nil {
		return err
	}
	return router.RunContext(ctx)
}

type event struct {
	Number int `json:"number"`
}

// post never sees an account's event before the earlier ones have succeeded or gone to the DLQ.
func post(ctx context.Context, msg *shunt.Message, e event) error {
	return demo.Bank.Post(ctx, string(msg.Key), e.Number)
}

func report(_ context.Context, f shunt.Failure) {
	fmt.Printf("%-6s attempt %d failed: %v; next: %s, for %s\n", f.Message.Key, f.Attempts, f.Err, f.Next, f.Wait)
}
