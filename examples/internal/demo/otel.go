package demo

import (
	"fmt"
	"slices"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
)

// OTel is the script of examples/otel.
var OTel = Script{
	intro: "Paying with an expired card. The exporters print JSON, and the demo draws the trace.",
	group: "payments", topics: []string{"payments"}, dlq: "payments.dlq",
	report: drawTraces,
}

// Spans collects the spans that OTel draws.
var Spans = tracetest.NewSpanRecorder()

func drawTraces() {
	spans := Spans.Ended()
	slices.SortFunc(spans, func(a, b sdktrace.ReadOnlySpan) int { return a.StartTime().Compare(b.StartTime()) })
	children := map[trace.SpanID][]sdktrace.ReadOnlySpan{}
	for _, span := range spans {
		children[span.Parent().SpanID()] = append(children[span.Parent().SpanID()], span)
	}

	var draw func(siblings []sdktrace.ReadOnlySpan, indent string)
	draw = func(siblings []sdktrace.ReadOnlySpan, indent string) {
		for i, span := range siblings {
			branch, stem := "├─ ", "│  "
			if i == len(siblings)-1 {
				branch, stem = "└─ ", "   "
			}
			fmt.Println(indent + branch + describe(span))
			draw(children[span.SpanContext().SpanID()], indent+stem)
		}
	}
	for _, root := range children[trace.SpanID{}] {
		fmt.Println("Trace", root.SpanContext().TraceID())
		draw([]sdktrace.ReadOnlySpan{root}, "")
	}
}

func describe(span sdktrace.ReadOnlySpan) string {
	text := span.Name()
	for _, attr := range span.Attributes() {
		if attr.Key == "shunt.outcome" {
			return text + " (outcome: " + attr.Value.AsString() + ")"
		}
	}
	if failure := span.Status().Description; failure != "" {
		text += " (error: " + failure + ")"
	}
	return text
}
