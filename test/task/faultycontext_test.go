package task_test

import (
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

// faultyContext is a context whose Done or Err, once armed, exits abruptly one time.
type faultyContext struct {
	context.Context
	method string
	exit   func()
	armed  atomic.Bool
}

func (c *faultyContext) call(method string) {
	if method == c.method && c.armed.Swap(false) {
		c.exit()
	}
}

func (c *faultyContext) Done() <-chan struct{} { c.call("Done"); return c.Context.Done() }
func (c *faultyContext) Err() error            { c.call("Err"); return c.Context.Err() }

func TestAContextWhoseMethodExitsAbruptlyStrandsNoOtherTask(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // so that the workers wake only after the submits
	for name, exit := range abruptExits {
		for _, method := range []string{"Done", "Err"} {
			InBubble(t, name+" in "+method, func(t *testing.T) {
				var log HandlerLog
				p := FixedPool(t, 1, log.Option())
				p.Prestart()
				synctest.Wait()
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				faulty := &faultyContext{Context: t.Context(), method: method, exit: exit.do}
				Accepted(t, p, Taking(time.Second))
				own := Granted(p.Submit(faulty, Noop))
				abandoned, last := Granted(p.Submit(ctx, Forbidden(t))), Accepted(t, p, Noop)
				faulty.armed.Store(true)
				synctest.Wait()
				cancel()
				RequireNeverRan(t, ErrorNow(t, abandoned), context.Canceled)
				Elapse(time.Minute)
				RequireSucceeded(t, last)
				heard := errors.Join(append(log.Errs.All(), ErrorNow(t, own))...)
				if !faulty.armed.Swap(false) {
					require.Error(t, heard)
				}
				require.NoError(t, ResultNow(t, GoCall(p.Close)))
				RequireAllEnded(t, p)
			})
		}
	}
}

func TestADetachedTaskThatIsHandedBackStillHasItsSubmittersValues(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		p.Pause()
		Granted(p.Submit(context.WithValue(t.Context(), ValueKey{}, "kept"), Noop, executor.Detached()))
		require.Equal(t, "kept", p.ShutdownNow()[0].Context().Value(ValueKey{}))
	})
}
