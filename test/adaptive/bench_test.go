package adaptive_test

import (
	"context"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

// BenchmarkEmptyTasks shows what each piece adds to a task, its readings of the clock included.
func BenchmarkEmptyTasks(b *testing.B) {
	n := runtime.GOMAXPROCS(0)
	for _, c := range []struct {
		name            string
		sheds, resizing bool
	}{{"plain", false, false}, {"size", false, true}, {"shedding", true, false}, {"both", true, true}} {
		b.Run(c.name, func(b *testing.B) {
			opts := []executor.Option{executor.WithRejectPolicy(executor.Block)}
			if c.sheds {
				opts = append(opts, executor.WithQueue(executor.NewSheddingQueue(1024)))
			}
			if c.resizing {
				opts = append(opts, executor.WithAdaptiveSize(n, n))
			}
			p := FixedPool(b, n, opts...)
			for b.Loop() {
				if err := p.ExecuteContext(context.Background(), Noop); err != nil {
					require.NoError(b, err)
				}
			}
		})
	}
}
