package executorotel_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/executor/executor"
	executorotel "github.com/executor/executor/contrib/otel"
	"github.com/executor/executor/forkjoin"
)

func Example() {
	spans := tracetest.NewSpanRecorder() // a service would set up an exporter
	otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)))

	var telemetry executorotel.Telemetry
	pool, err := executor.New(executor.WithName("images"), telemetry.Option())
	if err != nil {
		log.Fatal(err)
	}
	if err := telemetry.Register(otel.GetTracerProvider(), otel.GetMeterProvider(), pool); err != nil {
		log.Fatal(err)
	}

	ctx, request := otel.Tracer("example").Start(context.Background(), "request")
	defer request.End()
	resize := func(context.Context) error { return errors.New("not an image") }
	if _, err := pool.Submit(ctx, resize, executor.Named("resize")); err != nil {
		log.Fatal(err)
	}
	pool.Close()

	for _, span := range spans.Ended() {
		fmt.Printf("%s: %s\n", span.Name(), span.Status().Description)
		fmt.Println("child of the request:", span.Parent().Equal(request.SpanContext()))
	}
	// Output:
	// resize: not an image
	// child of the request: true
}

func ExampleTelemetry_RegisterWith() {
	var telemetry executorotel.Telemetry
	pool, err := executor.New(executor.WithName("orders"), telemetry.Option())
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()
	customers, err := executor.NewKeyed[string](pool, executor.Limits{Running: 1, Waiting: 100})
	if err != nil {
		log.Fatal(err)
	}

	err = telemetry.RegisterWith(otel.GetTracerProvider(), otel.GetMeterProvider(), pool, executorotel.Options{
		Bulkheads:    map[string]executorotel.Bulkhead{"customers": customers},
		MaxTaskNames: 20,
	})
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleTelemetry_RegisterForkJoin() {
	pool, err := forkjoin.New(4)
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	var telemetry executorotel.Telemetry
	if err := telemetry.RegisterForkJoin(otel.GetMeterProvider(), "search", pool); err != nil {
		log.Fatal(err)
	}
}
