// Consumer charges orders through a retry chain. Of four orders, one succeeds, one recovers
// inline, one recovers through a retry topic, and one reaches the DLQ.
//
//	go run ./examples/consumer                          # on an embedded broker; ends by itself
//	go run ./examples/consumer -brokers localhost:9092  # on your Kafka, until Ctrl-C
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
	err := demo.Consumer.Play(ctx, run) // in your own program: run(ctx, brokers)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, brokers []string) error {
	router, err := shunt.New(brokers, "billing")
	if err != nil {
		return err
	}
	router.Register(shunt.NewTopic("orders", shunt.JSON(charge),
		shunt.WithRetry(
			// Two more attempts on the spot, while the partition waits.
			shunt.InProcessWithBackoff(2, shunt.BackoffConfig{Initial: 200 * time.Millisecond}),
			// Then one from a retry topic, while the partition goes on.
			shunt.RetryTopic("orders.retry", 2*time.Second, 1),
		),
		shunt.WithDLQ("orders.dlq"),
	))
	if err := router.CreateTopics(ctx); err != nil {
		return err
	}
	return router.RunContext(ctx)
}

type order struct {
	ID   string `json:"id"`
	Card string `json:"card"`
}

func charge(ctx context.Context, msg *shunt.Message, o order) error {
	if err := demo.Gateway.Charge(ctx, o.Card); err != nil {
		return fmt.Errorf("charge %s: %w", o.ID, err)
	}
	slog.InfoContext(ctx, "charged", "order", o.ID, "topic", msg.Topic)
	return nil
}
