package adaptive_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

// A pool whose downstream has a capacity of 40 passes this size only to try a wider one.
const wide = 65

// awaitWide returns when p, once it has settled, begins to try a wider size.
func awaitWide(t *testing.T, p *executor.Pool) {
	t.Helper()
	time.Sleep(15 * time.Second)
	require.Less(t, p.Stats().Max, wide)
	for began := time.Now(); p.Stats().Max < wide; time.Sleep(time.Millisecond) {
		require.Less(t, time.Since(began), 10*time.Second)
	}
}

func TestFailuresEndTheTrialOfAWiderSizeAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, db := adaptivePool(t, 1000), newDatabase(40)
		var failing atomic.Bool
		flood(p, func(ctx context.Context) error {
			if _ = db.call(ctx); failing.Load() {
				return errDown
			}
			return nil
		})
		awaitWide(t, p)
		time.Sleep(5 * latency)
		require.GreaterOrEqual(t, p.Stats().Max, wide)
		failing.Store(true)
		time.Sleep(3 * latency)
		assert.Less(t, p.Stats().Max, wide)
	})
}

func TestAJumpInTheCostEndsTheTrialOfAWiderSizeAndStartsADip(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, db := adaptivePool(t, 1000), newDatabase(40)
		flood(p, db.call)
		awaitWide(t, p)
		db.latency.Store(int64(2 * latency))
		for p.Stats().Max >= wide {
			time.Sleep(time.Millisecond)
		}
		assert.Less(t, sizes(p, 10*latency)[0], 40)
	})
}
