package pipeline_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
	"github.com/executor/executor/internal/seeded"
	"github.com/executor/executor/pipeline"
)

// itemError is the failure of the item with that number.
type itemError int

func (e itemError) Error() string { return fmt.Sprint("item ", int(e)) }

// randomPipeline sends the items 1 to n through a few stages, which may delay an item or turn it into its itemError.
func randomPipeline(rng *rand.Rand, p *executor.Pool, n int) (s intSource, ordered bool) {
	var steps []any
	for _, i := range upTo(n) {
		if rng.IntN(4) == 0 {
			steps = append(steps, time.Duration(rng.IntN(5))*second)
		}
		if rng.IntN(10) == 0 {
			steps = append(steps, itemError(i))
		} else {
			steps = append(steps, i)
		}
	}
	s, ordered = script(steps...), true
	for range 1 + rng.IntN(4) {
		size, fates := 1+rng.IntN(8), rng.Perm(n+1)
		fn := func(ctx context.Context, i int) (int, error) {
			if fates[i]%13 == 0 {
				return 0, itemError(i)
			}
			return i, sleep(ctx, time.Duration(fates[i]%3)*second)
		}
		switch rng.IntN(4) {
		case 0:
			s = flatten(pipeline.Chunk(s, size, time.Duration(rng.IntN(3))*second))
		case 1:
			s, ordered = pipeline.MapUnordered(s, p, size, fn), false
		default:
			s = pipeline.Map(s, p, size, fn)
		}
	}
	return s, ordered
}

func TestRandomPipelinesYieldEachItemOnceAndLeaveNothingBehind(t *testing.T) {
	const items = 40
	rng := seeded.Rand(t)
	for range 200 {
		synctest.Test(t, func(t *testing.T) {
			p := FixedPool(t, 1+rng.IntN(3), executor.WithQueueCap(rng.IntN(4)))
			s, ordered := randomPipeline(rng, p, items)
			breakAfter, timeout := 1+rng.IntN(3*items), time.Duration(rng.IntN(300))*second

			check := func(ctx context.Context) {
				ctx, cancel := context.WithTimeout(ctx, timeout)
				defer cancel()
				got, last := []int{}, error(nil)
				for i, err := range s(ctx) {
					assert.NoError(t, last, "more came after the context's error")
					if failed, ok := errors.AsType[itemError](err); ok {
						i = int(failed)
					} else if last = err; err != nil {
						assert.Equal(t, context.DeadlineExceeded, err)
						continue
					}
					if got = append(got, i); len(got) == breakAfter {
						break
					}
				}
				if last == nil {
					assert.Len(t, got, min(items, breakAfter))
				}
				if ordered {
					assert.Equal(t, upTo(items)[:len(got)], got)
				}
				assert.Len(t, slices.Compact(slices.Sorted(slices.Values(got))), len(got), "an item came twice")
			}
			if rng.IntN(2) == 0 {
				inTask(t, p, check)
			} else {
				check(t.Context())
			}
			stats := p.Stats()
			assert.Zero(t, stats.Active+stats.Queued+stats.Blocked)
		})
	}
}
