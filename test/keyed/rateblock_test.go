package keyed_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

func TestASubmitterThatWaitsOnlyForATokenGetsTheNextOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, watch := BulkheadOn(t, FixedPool(t, 2), 2, 0), NewStopwatch()
		require.NoError(t, l.SetRate(executor.Rate{PerSecond: 1}))
		task := watch.Task(time.Hour)
		first := Accepted(t, l, task)
		synctest.Wait()
		require.NoError(t, AwaitErr(Accepted(t, l, task)))
		require.NoError(t, AwaitErr(first))
		assert.Equal(t, Times(time.Second, 0, 1), watch.All())
	})
}

// It needs the real clock: in a bubble, two readings in a row never differ.
func TestASubmitterThatWaitsForATokenIsWokenWhenItFallsDueMeanwhile(t *testing.T) {
	p, _ := executor.NewFixed(1)
	defer p.Close()
	l, _ := executor.NewLimited(p, executor.Limits{Running: 1})
	for i := range 4000 {
		require.NoError(t, l.SetRate(executor.Rate{PerSecond: 1e9 / float64(500+i%400*25)}))
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		err := l.ExecuteContext(ctx, Noop, executor.Detached())
		cancel()
		require.NoError(t, err, "submit %d, %+v", i, l.Stats())
	}
}
