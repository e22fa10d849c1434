package nested_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	. "github.com/executor/executor/internal/pooltest"
)

func TestWaitsWithTheContextsOfTwoOuterTasksDoNotDeadlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 3)
		outer := Accepted(t, p, func(outerCtx context.Context) error {
			late := Accepted(t, p, func(context.Context) error {
				time.Sleep(time.Second)
				return SubmitAndWait(outerCtx, p, Noop)
			})
			middle := Accepted(t, p, func(middleCtx context.Context) error {
				return SubmitAndWait(outerCtx, p, func(context.Context) error { return Refusal(late.Get(middleCtx)) })
			})
			return AwaitErr(middle)
		})
		time.Sleep(time.Second)
		require.NoError(t, ErrorNow(t, outer))
	})
}
