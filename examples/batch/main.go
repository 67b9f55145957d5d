// Batch stores page views a hundred at a time. A malformed one goes to the DLQ alone, and the
// rest of its batch is stored once.
//
//	go run ./examples/batch                          # on an embedded broker; ends by itself
//	go run ./examples/batch -brokers localhost:9092  # on your Kafka, until Ctrl-C
package main

import (
	"context"
	"encoding/json"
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
	err := demo.Batch.Play(ctx, run) // in your own program: run(ctx, brokers)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, brokers []string) error {
	router, err := shunt.New(brokers, "analytics")
	if err != nil {
		return err
	}
	router.Register(shunt.NewBatchTopic("views", store,
		shunt.WithBatch(100, 500*time.Millisecond),
		shunt.WithDLQ("views.dlq"),
	))
	if err := router.CreateTopics(ctx); err != nil {
		return err
	}
	return router.RunContext(ctx)
}

type view struct {
	Path string `json:"path"`
}

func store(ctx context.Context, msgs []*shunt.Message) error {
	var paths []string
	failed := shunt.BatchError{}
	for i, msg := range msgs {
		var v view
		if err := json.Unmarshal(msg.Value, &v); err != nil {
			failed[i] = shunt.Permanent(fmt.Errorf("decode view: %w", err))
			continue
		}
		paths = append(paths, v.Path)
	}
	if err := demo.Warehouse.Insert(ctx, paths); err != nil {
		return err // fails the whole batch
	}
	slog.InfoContext(ctx, "stored a batch", "first_offset", msgs[0].Offset, "stored", len(paths), "malformed", len(failed))
	return failed // fails only the messages that it names, if any
}
