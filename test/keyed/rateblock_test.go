package keyed_test

import (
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
