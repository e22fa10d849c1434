package executorprom_test

import (
	"context"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	executorprom "github.com/executor/executor/contrib/prometheus"
)

// BenchmarkExecute has one goroutine give empty tasks to one worker.
func BenchmarkExecute(b *testing.B) {
	flood := func(b *testing.B, p *executor.Pool) {
		b.ReportAllocs()
		for b.Loop() {
			_ = p.Execute(func() {})
		}
		require.NoError(b, p.Close())
	}
	b.Run("bare", func(b *testing.B) {
		p, err := executor.NewFixed(1)
		require.NoError(b, err)
		flood(b, p)
	})
	b.Run("empty-hook", func(b *testing.B) {
		p, err := executor.NewFixed(1, executor.WithHooks(executor.Hooks{AfterExecute: func(context.Context, executor.Task, executor.Outcome) {}}))
		require.NoError(b, err)
		flood(b, p)
	})
	b.Run("metrics", func(b *testing.B) {
		p, _ := observed(b, executorprom.Options{})
		flood(b, p)
	})
	b.Run("exemplars", func(b *testing.B) {
		p, _ := observed(b, executorprom.Options{Exemplar: func(context.Context) prometheus.Labels {
			return prometheus.Labels{"trace_id": "4bf92f3577b34da6a3ce929d0e0e4736"}
		}})
		flood(b, p)
	})
}
