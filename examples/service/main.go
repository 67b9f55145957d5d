// Service is a small mail service as a team would deploy it: typed handlers behind a rate limit,
// a readiness endpoint, and a drain on SIGTERM. service_test.go tests it with package shunttest.
//
//	go run ./examples/service                                                # on an embedded broker; ends by itself
//	go run ./examples/service -brokers localhost:9092 -listen localhost:8080 # on your Kafka, until Ctrl-C
package main

import (
	"context"
	"flag"
	"log"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/shunt/shunt/examples/internal/demo"
)

var listen = flag.String("listen", "127.0.0.1:0", "the `address` of the readiness endpoint")

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal starts the drain, and a second one ends the process.
	context.AfterFunc(ctx, stop)
	err := demo.Service.Play(ctx, run) // in your own program: run(ctx, brokers)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, brokers []string) error {
	router, err := newRouter(brokers, demo.MailServer)
	if err != nil {
		return err
	}
	if err := router.CreateTopics(ctx); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", *listen)
	if err != nil {
		return err
	}
	return serve(ctx, router, listener)
}
