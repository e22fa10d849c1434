package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/executor/executor"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const total = 600

// consumeFor consumes up to total events of six accounts in virtual time. It checks that each event taken is
// settled once and that each account's acknowledgements count up with no gap, and returns the outcomes.
func consumeFor(t *testing.T, stopAfter, grace time.Duration) (acked int, returned []error) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), stopAfter)
		defer cancel()
		var taken, settled []event
		events := func(yield func(event) bool) {
			for i := range total {
				taken = append(taken, event{fmt.Sprint(i / 10 % 6), i/60*10 + i%10})
				if !yield(taken[i]) {
					return
				}
			}
		}
		handle := func(ctx context.Context, e event) error {
			select {
			case <-time.After(time.Duration(10-e.seq%10) * time.Second): // unordered, later events would overtake
				return nil
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		var mu sync.Mutex
		next := map[string]int{}
		require.NoError(t, consume(ctx, events, grace, handle, func(e event, err error) {
			mu.Lock()
			defer mu.Unlock()
			settled = append(settled, e)
			if err != nil {
				returned = append(returned, err)
				return
			}
			assert.Equal(t, next[e.account], e.seq, "account %s", e.account)
			next[e.account]++
			acked++
		}))
		assert.ElementsMatch(t, taken, settled)
	})
	return acked, returned
}

func TestEveryEventIsAcknowledgedInTheOrderOfItsAccount(t *testing.T) {
	acked, returned := consumeFor(t, 24*time.Hour, time.Hour)
	assert.Equal(t, total, acked)
	assert.Empty(t, returned)
}

func TestAStopWithAmpleGraceReturnsOnlyTheRefusedEvent(t *testing.T) {
	acked, returned := consumeFor(t, 100500*time.Millisecond, time.Hour)
	assert.Less(t, acked, total-1)
	require.Len(t, returned, 1)
	assert.ErrorIs(t, returned[0], context.DeadlineExceeded)
}

func TestAStopWithLittleGraceReturnsWhatWasCancelledOrNeverStarted(t *testing.T) {
	acked, returned := consumeFor(t, 100500*time.Millisecond, time.Millisecond)
	assert.Positive(t, acked)
	for _, started := range []bool{true, false} {
		assert.True(t, slices.ContainsFunc(returned, func(err error) bool {
			return errors.Is(err, executor.ErrShutdown) && errors.Is(err, executor.ErrNotRun) != started
		}), "an event with started=%v among %v", started, returned)
	}
}
