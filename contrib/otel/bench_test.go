package executorotel_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
)

// BenchmarkExecute has one goroutine give empty tasks to one worker. The spans are recorded, and not exported.
func BenchmarkExecute(b *testing.B) {
	flood := func(tp trace.TracerProvider) func(*testing.B) {
		return func(b *testing.B) {
			p, tel := build(b)
			require.NoError(b, tel.Register(tp, sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader())), p))
			b.ReportAllocs()
			for b.Loop() {
				_ = p.Execute(func() {})
			}
		}
	}
	b.Run("metrics", flood(noop.NewTracerProvider()))
	b.Run("spans", flood(sdktrace.NewTracerProvider()))
}
