package held_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

// requireDelay checks that the delays after an attempt spread over the upper half of full.
func requireDelay(t *testing.T, b executor.Backoff, attempt int, full time.Duration) {
	t.Helper()
	least, most := LongestDelay, time.Duration(0)
	for range 500 {
		delay, again := b.Next(attempt, ErrTask)
		require.True(t, again)
		least, most = min(least, delay), max(most, delay)
	}
	require.GreaterOrEqual(t, least, full/2)
	require.LessOrEqual(t, most, full)
	require.GreaterOrEqual(t, most-least, full/4)
}

func TestBackoffDoublesFromFirstUpToMaxLessARandomShareOfUpToHalf(t *testing.T) {
	b := executor.Backoff{Attempts: 7, First: time.Second, Max: 10 * time.Second}
	for i, full := range Times(time.Second, 1, 2, 4, 8, 10, 10) {
		requireDelay(t, b, i+1, full)
	}
	_, again := b.Next(7, ErrTask)
	require.False(t, again)
	requireDelay(t, executor.Backoff{First: time.Hour, Max: time.Second}, 1, time.Second)
}

func TestAFieldOfBackoffThatIsZeroOrLessHasItsDefault(t *testing.T) {
	for _, b := range []executor.Backoff{{}, {Attempts: -1, First: -1, Max: -1}} {
		requireDelay(t, b, 1, 100*time.Millisecond)
		requireDelay(t, b, 4, 800*time.Millisecond)
		_, again := b.Next(5, ErrTask)
		require.False(t, again)
		b.Attempts = executor.Unbounded
		requireDelay(t, b, 20, time.Minute)
	}
}

func TestBackoffNeverOverflows(t *testing.T) {
	for _, attempt := range []int{63, 64, 65, 1000, executor.Unbounded - 1} {
		requireDelay(t, executor.Backoff{Attempts: executor.Unbounded}, attempt, time.Minute)
		requireDelay(t, executor.Backoff{Attempts: executor.Unbounded, First: time.Second, Max: LongestDelay}, attempt, LongestDelay)
	}
	for _, attempt := range []int{0, -1, math.MinInt} {
		delay, _ := executor.Backoff{}.Next(attempt, nil)
		require.LessOrEqual(t, delay, 100*time.Millisecond)
		require.GreaterOrEqual(t, delay, time.Duration(0))
	}
}

func TestATaskUnderBackoffRunsAttemptsTimes(t *testing.T) {
	for attempts, want := range map[int]int{0: 5, 1: 1, 3: 3} {
		InBubble(t, fmt.Sprint(attempts), func(t *testing.T) {
			w := NewStopwatch()
			require.Same(t, ErrTask, SubmitAndWait(t.Context(), FixedPool(t, 1), w.Flaky(100), executor.Retry(executor.Backoff{Attempts: attempts}.Next)))
			require.Len(t, w.All(), want)
		})
	}
}
