package executor

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestANearTaskLeavesTheFarTimersUnordered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, err := NewScheduled(1)
		require.NoError(t, err)
		defer s.Close()
		nothing := func(context.Context) error { return nil }
		deferred := func() int {
			synctest.Wait()
			s.pool.lock()
			defer s.pool.unlock()
			n, _ := s.queue.heap.Deferred()
			return n
		}
		var far *ScheduledFuture[struct{}]
		for range 10 {
			far, err = s.Schedule(t.Context(), time.Hour, nothing)
			require.NoError(t, err)
		}
		time.Sleep(time.Minute)
		require.NoError(t, s.Execute(func() {}))
		require.Equal(t, 10, deferred())
		require.True(t, far.Reset(0))
		require.Equal(t, 9, deferred())
		require.Equal(t, TaskDone, far.State())
	})
}
