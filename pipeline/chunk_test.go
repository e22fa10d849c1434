package pipeline_test

import (
	"context"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	. "github.com/executor/executor/internal/pooltest"
	"github.com/executor/executor/pipeline"
)

func TestAChunkIsYielded(t *testing.T) {
	cases := []struct {
		when  string
		input intSource
		want  []string
	}{
		{"when it is full", script(1, 2, second, 3, hour), []string{"[1 2 3] at 1s"}},
		{"the delay after its first item", script(second, 1, 9*second, 2, hour), []string{"[1 2] at 11s"}},
		{"by its own delay, not an earlier chunk's", script(1, 2, 3, 5*second, 4, 20*second, 5, hour), []string{"[1 2 3] at 0s", "[4] at 15s", "[5] at 35s"}},
		{"before an error", script(1, second, errBad, errBad, 2, hour), []string{"[1] at 1s", "bad at 1s", "bad at 1s", "[2] at 11s"}},
		{"before the end", script(1, 2, 3, 4, second), []string{"[1 2 3] at 0s", "[4] at 1s"}},
		{"never when it is empty", script(hour, 1, 2, 3, errBad, hour), []string{"[1 2 3] at 1h0m0s", "bad at 1h0m0s"}},
	}
	for _, c := range cases {
		InBubble(t, c.when, func(t *testing.T) {
			assert.Equal(t, c.want, timeline(t.Context(), pipeline.Chunk(c.input, 3, 10*second)))
		})
	}
}

func TestAPartChunkIsYieldedBeforeTheContextsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), second)
		defer cancel()
		got := timeline(ctx, pipeline.Chunk(script(1, 2, hour), 3, hour))
		assert.Equal(t, []string{"[1 2] at 1s", "context deadline exceeded at 1s"}, got)
	})
}

func TestAChunkWithNoDelayHasWhatCameWhileTheLoopWasBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got [][]int
		for chunk, err := range pipeline.Chunk(script(1, second, 2, second, 3, hour, 4), 10, 0)(t.Context()) {
			assert.NoError(t, err)
			got = append(got, chunk)
			time.Sleep(5 * second)
		}
		assert.Equal(t, [][]int{{1}, {2, 3}, {4}}, got)
	})
}

func TestTheLargestSizeAndDelayGatherTheWholeInput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		got := timeline(t.Context(), pipeline.Chunk(script(1, 1000*hour, 2), math.MaxInt, math.MaxInt64))
		assert.Equal(t, []string{"[1 2] at 1000h0m0s"}, got)
	})
}

func TestAStalledLoopStopsTheSourceAtOneChunkAndKeepsItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source, produced := endless()
		var got [][]int
		for chunk, err := range pipeline.Chunk(source, 2, second)(t.Context()) {
			assert.NoError(t, err)
			time.Sleep(hour)
			assert.EqualValues(t, chunk[1]+2, produced.Load())
			if got = append(got, append(chunk, 0)); len(got) == 3 {
				break
			}
		}
		assert.Equal(t, [][]int{{1, 2, 0}, {3, 4, 0}, {5, 6, 0}}, got)
	})
}
