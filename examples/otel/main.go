// Otel follows one payment, in one trace, from its publisher through a retry topic to the DLQ.
// Spans and metrics go to OpenTelemetry's stdout exporters, and the demo then draws the trace.
//
//	go run ./examples/otel                          # on an embedded broker; ends by itself
//	go run ./examples/otel -brokers localhost:9092  # on your Kafka, until Ctrl-C
package main

import (
	"context"
	"errors"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/stdout/stdoutmetric"
	"go.opentelemetry.io/otel/exporters/stdout/stdouttrace"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/shunt/shunt"
	"github.com/shunt/shunt/examples/internal/demo"
)

var tracer = otel.Tracer("shop")

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := demo.OTel.Play(ctx, run) // in your own program: run(ctx, brokers)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, brokers []string) (err error) {
	flush, err := setUpTelemetry()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, flush(context.WithoutCancel(ctx))) }()

	if err := checkOut(ctx, brokers); err != nil {
		return err
	}

	// With no arguments, both options use the global providers.
	router, err := shunt.New(brokers, "payments", shunt.WithTracing(), shunt.WithMetrics())
	if err != nil {
		return err
	}
	router.Register(shunt.NewTopic("payments", shunt.JSON(charge),
		shunt.WithRetry(shunt.RetryTopic("payments.retry", time.Second, 1)),
		shunt.WithDLQ("payments.dlq"),
	))
	if err := router.CreateTopics(ctx); err != nil {
		return err
	}
	return router.RunContext(ctx)
}

// setUpTelemetry installs the global providers. A deployed service would use the OTLP exporters here.
func setUpTelemetry() (flush func(context.Context) error, err error) {
	spans, err := stdouttrace.New()
	if err != nil {
		return nil, err
	}
	metrics, err := stdoutmetric.New()
	if err != nil {
		return nil, err
	}
	tp := sdktrace.NewTracerProvider(
		sdktrace.WithBatcher(spans),
		sdktrace.WithSpanProcessor(demo.Spans), // only for the drawing
	)
	mp := sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewPeriodicReader(metrics)))
	otel.SetTracerProvider(tp)
	otel.SetMeterProvider(mp)
	return func(ctx context.Context) error { return errors.Join(tp.Shutdown(ctx), mp.Shutdown(ctx)) }, nil
}

type payment struct {
	Card string `json:"card"`
}

// checkOut is the service upstream. Its trace travels on in the record's headers.
func checkOut(ctx context.Context, brokers []string) error {
	publisher, err := shunt.NewPublisher(brokers, shunt.WithPublisherTracing())
	if err != nil {
		return err
	}
	defer publisher.Close()

	ctx, span := tracer.Start(ctx, "check out")
	defer span.End()
	return publisher.PublishJSON(ctx, "payments", []byte("order-1"), payment{Card: "expired"})
}

// charge starts a span of its own, under the delivery's span that ctx holds.
func charge(ctx context.Context, _ *shunt.Message, p payment) error {
	ctx, span := tracer.Start(ctx, "charge card")
	defer span.End()
	err := demo.Gateway.Charge(ctx, p.Card)
	if err != nil {
		span.SetStatus(codes.Error, err.Error())
	}
	return err
}
