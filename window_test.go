package executor_test

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

// Each of these tests puts an event into a window of a few instructions, which a
// storm seldom hits. Right code passes whether or not the event lands there.

// goUpToALock calls fn on a new goroutine, and gives it time to reach a lock that the caller holds.
func goUpToALock(fn func() error) <-chan error {
	started, result := make(chan struct{}), make(chan error, 1)
	go func() {
		close(started)
		result <- fn()
	}()
	<-started
	for range 100 {
		runtime.Gosched()
	}
	return result
}

func TestASubmitThatShutdownOvertakesIsRefused(t *testing.T) {
	for range 10 {
		synctest.Test(t, func(t *testing.T) {
			p := FixedPool(t, 1)
			HoldWorkers(t, p, 1)
			var result <-chan error
			executor.WhileLocked(p, func() {
				result = goUpToALock(func() error { return p.Execute(func() {}) })
				executor.ShutdownLocked(p)
			})
			require.ErrorIs(t, <-result, executor.ErrShutdown)
		})
	}
}

func TestAWaitIsNoLongerNestedOnceItsTaskReturnsUnderIt(t *testing.T) {
	for range 10 {
		synctest.Test(t, func(t *testing.T) {
			p := FixedPool(t, 1)
			release := HoldWorkers(t, p, 1)
			var awaited *executor.Future[struct{}]
			var result <-chan error
			host := Accepted(t, p, func(ctx context.Context) error {
				ctx = context.WithoutCancel(ctx)
				executor.WhileLocked(p, func() {
					result = goUpToALock(func() error { return Refusal(awaited.Get(ctx)) })
				})
				return nil
			})
			Accepted(t, p, Taking(time.Second))
			awaited = Accepted(t, p, Failing(ErrFirst))
			release()
			require.NoError(t, AwaitErr(host))
			require.Same(t, ErrFirst, <-result)
		})
	}
}

func TestGoIsRefusedFromTheMomentThatWaitFindsTheGroupEmpty(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		for range 50 {
			g := executor.NewGroup(t.Context(), p)
			for range 3 {
				require.NoError(t, g.Go(t.Context(), Taking(time.Second)))
			}
			executor.BeginWait(g)
			require.ErrorIs(t, g.Go(t.Context(), Noop), executor.ErrInvalid)
			require.NoError(t, g.Wait())
		}
	})
}
