package inspect_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/executor/executor"
	"github.com/executor/executor/inspect"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// fixture is a registered pool whose held tasks are released when the test ends.
type fixture struct {
	*executor.Pool
	t        *testing.T
	probe    inspect.Probe
	released chan struct{}
	release  func()
}

func newFixture(t *testing.T, in *inspect.Inspector, name string, workers int, opts ...executor.Option) *fixture {
	t.Helper()
	f := &fixture{t: t, released: make(chan struct{})}
	f.release = sync.OnceFunc(func() { close(f.released) })
	first := []executor.Option{executor.WithName(name), executor.WithErrorHandler(func(executor.Task, error) {}), f.probe.Option()}
	var err error
	f.Pool, err = executor.NewFixed(workers, append(first, opts...)...)
	require.NoError(t, err)
	require.NoError(t, f.probe.Register(in, f.Pool))
	t.Cleanup(func() { f.release(); f.Close() })
	return f
}

// start submits a task, and returns once it runs or waits.
func (f *fixture) start(e executor.Executor, name string, fn func(context.Context) error, opts ...executor.TaskOption) {
	f.t.Helper()
	require.NoError(f.t, e.ExecuteContext(context.Background(), fn, append(opts, executor.Named(name))...))
	synctest.Wait()
}

// The next three are tasks that run until the release, each with a stack that names it.

func (f *fixture) hold(context.Context) error      { <-f.released; return nil }
func (f *fixture) holdOther(context.Context) error { <-f.released; return nil }
func (f *fixture) holdThird(context.Context) error { <-f.released; return nil }

// nextLine returns the file and line after its call.
func nextLine() string {
	_, file, line, _ := runtime.Caller(1)
	return fmt.Sprintf("%s:%d", file, line+1)
}

func names(tasks []inspect.Task) (names []string) {
	for _, t := range tasks {
		names = append(names, t.Name)
	}
	return names
}

func serve(h http.Handler, method, target string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(method, target, nil))
	return w
}

func getJSON[T any](t testing.TB, in *inspect.Inspector, query string) (v T) {
	t.Helper()
	w := serve(in, http.MethodGet, "/?"+query)
	require.Equal(t, http.StatusOK, w.Code, w.Body)
	require.Equal(t, "application/json", w.Header().Get("Content-Type"))
	require.NoError(t, json.Unmarshal(w.Body.Bytes(), &v))
	return v
}

type keyLine struct {
	Key                       string
	Running, Waiting, Blocked int
}

// overview is the part of the JSON that tests pick from.
type overview struct {
	Running int
	Tasks   []struct{ ID, Pool, Name, Key string }
	Pools   []struct {
		Name, State   string
		Paused        bool
		Max, QueueCap *int
		Succeeded     int
		Failures      []struct{ Name, Key, Error string }
		Keyed         []struct {
			Keys    int
			Longest []keyLine
		}
	}
}

func getOverview(t testing.TB, in *inspect.Inspector) overview {
	t.Helper()
	return getJSON[overview](t, in, "format=json")
}
