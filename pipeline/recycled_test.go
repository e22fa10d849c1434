package pipeline_test

import (
	"context"
	"iter"
	"runtime/debug"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// requestContext is a web framework's context: the context package does not know
// its type, and it must not be called once its request has been served.
type requestContext struct {
	mu       sync.Mutex
	done     chan struct{}
	err      error
	recycled bool
	late     []string // the stack of each call since it was recycled
}

func (c *requestContext) use() (<-chan struct{}, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.recycled {
		c.late = append(c.late, string(debug.Stack()))
	}
	return c.done, c.err
}

func (c *requestContext) Deadline() (deadline time.Time, ok bool) { _, _ = c.use(); return }
func (c *requestContext) Done() <-chan struct{}                   { done, _ := c.use(); return done }
func (c *requestContext) Err() error                              { _, err := c.use(); return err }
func (c *requestContext) Value(any) any                           { _, _ = c.use(); return nil }

func (c *requestContext) end(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil {
		c.err = err
		close(c.done)
	}
}

// recycle ends the request, and returns the calls that come afterwards.
func (c *requestContext) recycle() (late []string) {
	c.mu.Lock()
	c.recycled = true
	c.mu.Unlock()
	c.end(context.Canceled)
	synctest.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.late
}

func TestNoMethodOfTheContextIsCalledOnceTheLoopHasEnded(t *testing.T) {
	for name, body := range map[string]func(*requestContext) (goOn bool){
		"at the end of the input": func(*requestContext) bool { return true },
		"by a break":              func(*requestContext) bool { return false },
		"by the context's end":    func(c *requestContext) bool { c.end(context.Canceled); return true },
		"by both":                 func(c *requestContext) bool { c.end(context.Canceled); return false },
	} {
		t.Run(name, func(t *testing.T) {
			forEveryStage(t, func(t *testing.T, stage func(intSource) intSource) {
				for range 200 { // a late call needs a goroutine that is slow to run
					ctx := &requestContext{done: make(chan struct{})}
					for _, err := range stage(values(1, 2))(ctx) {
						if err != nil {
							require.ErrorIs(t, err, context.Canceled)
						}
						if !body(ctx) {
							break
						}
					}
					require.Empty(t, ctx.recycle())
				}
			})
		})
	}
}

func TestASourceSeesTheErrorOfAFrameworksContext(t *testing.T) {
	forEveryStage(t, func(t *testing.T, stage func(intSource) intSource) {
		ctx := &requestContext{done: make(chan struct{})}
		time.AfterFunc(second, func() { ctx.end(context.DeadlineExceeded) })
		var seen, cause error
		quiet := func(ctx context.Context) iter.Seq2[int, error] {
			return func(func(int, error) bool) {
				<-ctx.Done()
				seen, cause = ctx.Err(), context.Cause(ctx)
			}
		}
		_, last := endsWithOneError(t, ctx, stage(quiet))
		assert.Equal(t, []error{context.DeadlineExceeded, context.DeadlineExceeded, context.DeadlineExceeded}, []error{last, seen, cause})
	})
}
