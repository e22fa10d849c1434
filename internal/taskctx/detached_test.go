package taskctx_test

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor/internal/seeded"
	"github.com/executor/executor/internal/taskctx"
)

// generation is the key of the value that one generation of a chain adds.
type generation int

// extend returns generation n of a chain, as a task of generation n-1 would make it.
func extend(last context.Context, n int, value any) *taskctx.Detached {
	return taskctx.Detach(context.WithValue(&taskctx.Context[int]{Parent: last}, generation(n), value))
}

func TestADetachedContextHasItsParentsValuesAndNotItsEnd(t *testing.T) {
	task := &taskctx.Context[int]{Parent: context.WithValue(t.Context(), generation(0), "value")}
	timed, stop := context.WithTimeout(task, time.Hour)
	defer stop()
	parent, cancel := context.WithCancelCause(timed)
	d := taskctx.Detach(parent)
	cancel(errors.New("the parent's cause"))

	_, hasDeadline := d.Deadline()
	assert.False(t, hasDeadline)
	assert.Nil(t, d.Done())
	assert.NoError(t, d.Err())
	assert.Equal(t, "value", d.Value(generation(0)))
	assert.Same(t, parent, d.From())
	assert.Same(t, task, taskctx.Nearest[int](d))

	child := &taskctx.Context[int]{Parent: d}
	assert.Equal(t, context.Canceled, context.Cause(endedWrapper{child}), "the parent's cause must not show through")
}

// endedWrapper has ended by a means that the context package does not know.
type endedWrapper struct{ context.Context }

func (endedWrapper) Err() error { return context.Canceled }

func TestAnUnfinishedTaskKeepsTheValuesOfTheFirstAndTheLatestHundredGenerations(t *testing.T) {
	rng := seeded.Rand(t)
	finishing := map[int][]int{} // the generations whose tasks finish when each one is made
	var chain []*taskctx.Detached
	last := context.Background()
	for n := range 1000 {
		d := extend(last, n, n)
		d.Retain()
		chain, last = append(chain, d), d
		at := n + 1 + rng.IntN(3)
		if rng.IntN(50) == 0 {
			at += rng.IntN(400)
		}
		finishing[at] = append(finishing[at], n)

		for _, old := range finishing[n] {
			for _, i := range []int{0, min(old, rng.IntN(100)), min(old, 99)} {
				require.Equal(t, i, chain[old].Value(generation(i)), "in generation %d", old)
				require.Equal(t, old-i, chain[old].Value(generation(old-i)), "in generation %d", old)
			}
			chain[old].Release()
		}
	}
}

func TestTheMiddleOfAChainIsCollectedOnceItsTasksHaveFinished(t *testing.T) {
	var middle weak.Pointer[[64]byte]
	var slow *taskctx.Detached
	last := context.Background()
	for n := range 400 {
		value := new([64]byte)
		d := extend(last, n, value)
		switch last = d; n {
		case 150:
			middle = weak.Make(value)
		case 220:
			slow = d
			slow.Retain()
		}
	}
	runtime.GC()
	require.NotNil(t, middle.Value())
	slow.Release()
	runtime.GC()
	assert.Nil(t, middle.Value())
	runtime.KeepAlive(last)
}
