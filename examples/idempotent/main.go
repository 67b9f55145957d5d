// Idempotent keeps account balances in PostgreSQL, and applies each payment once however often it is
// delivered. docs/idempotence.md explains it. It needs a database, and Kafka with the topic payments,
// whose values look like {"account": "alice", "cents": 250}. In this folder:
//
//	export DATABASE_URL=postgres://localhost/ledger
//	psql "$DATABASE_URL" -f schema.sql
//	go run . -brokers localhost:9092 # until Ctrl-C
package main

import (
	"context"
	"database/sql"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"

	"github.com/shunt/shunt"
)

const workers = 10

func main() {
	brokers := flag.String("brokers", "localhost:9092", "Kafka's `addresses`, with commas between them")
	group := flag.String("group", "ledger", "the consumer `group`")
	topic := flag.String("topic", "payments", "the `topic` of the payments")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *brokers, *group, *topic)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, brokers, group, topic string) error {
	db, err := sql.Open("pgx", os.Getenv("DATABASE_URL"))
	if err != nil {
		return err
	}
	defer db.Close()
	db.SetMaxIdleConns(workers)

	router, err := shunt.New([]string{brokers}, group, shunt.WithWorkers(workers))
	if err != nil {
		return err
	}
	router.Register(shunt.NewTopic(topic, credit(db),
		shunt.WithRetry(shunt.RetryTopic(topic+".retry", time.Minute, 3)),
		shunt.WithDLQ(topic+".dlq"),
		shunt.WithOrdering(shunt.ByKey),
		shunt.WithHandlerTimeout(30*time.Second),
	))
	if err := router.CreateTopics(ctx); err != nil {
		return err
	}
	return router.RunContext(ctx)
}
