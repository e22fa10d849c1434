package taskctx_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/executor/executor/internal/taskctx"
)

func TestASignalTellsThatItsContextHasEndedAndCallsItNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(context.WithValue(t.Context(), generation(0), "value"), time.Second)
		defer cancel()
		recycled := &struct{ context.Context }{ctx}
		s := taskctx.SignalOf(recycled)
		recycled.Context = nil // any call now panics

		_, hasDeadline := s.Deadline()
		assert.False(t, hasDeadline)
		assert.Nil(t, s.Value(generation(0)))
		assert.NoError(t, s.Err())
		assert.False(t, taskctx.Closed(s.Done()))

		time.Sleep(time.Second)
		synctest.Wait()
		assert.Equal(t, context.Canceled, s.Err())
		assert.True(t, taskctx.Closed(s.Done()))
	})
}

func TestAChildOfASignalEndsWithinTheCallOfCancelAndHasItsCause(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	s := taskctx.SignalOf(ctx)
	child, stop := context.WithCancel(&s)
	defer stop()
	cause := errors.New("the cause")
	cancel(cause)
	assert.Equal(t, cause, context.Cause(child))
}

func TestTheSignalOfAContextThatCannotEndIsZeroAndNeverEnds(t *testing.T) {
	for _, ctx := range []context.Context{context.Background(), context.TODO(), taskctx.Detach(t.Context())} {
		s := taskctx.SignalOf(ctx)
		assert.Zero(t, s)
		assert.NoError(t, s.Err())
		assert.False(t, taskctx.MayEnd(ctx))
	}
	assert.True(t, taskctx.MayEnd(t.Context()))
	assert.True(t, taskctx.MayEnd(struct{ context.Context }{}), "it calls no method")
}
