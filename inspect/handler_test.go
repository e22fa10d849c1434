package inspect_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	"github.com/executor/executor/inspect"
)

func TestTheJSONHasThePoolsFiguresKeysFailuresAndTasksButNoTags(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := &inspect.Inspector{StuckAfter: time.Hour}
		f := newFixture(t, in, "images", 2, executor.WithQueueCap(16))
		users, err := executor.NewKeyed[string](f.Pool, executor.Limits{Running: 1, Waiting: 3})
		require.NoError(t, err)
		require.NoError(t, inspect.AddKeyed(&f.probe, "users", users))
		f.start(users.For("ann"), "crop", func(context.Context) error { return errors.New("too small") }, executor.Tag("secret"))
		time.Sleep(time.Second)
		for range 4 {
			f.start(users.For("bob"), "resize", f.hold, executor.Tag("secret"))
		}
		require.ErrorIs(t, users.For("bob").TryExecute(func() {}), executor.ErrFull)
		time.Sleep(1500 * time.Millisecond)

		got := getJSON[map[string]any](t, in, "format=json")
		pool, task := got["pools"].([]any)[0].(map[string]any), got["tasks"].([]any)[0].(map[string]any)
		assert.JSONEq(t, fmt.Sprintf(`{
			"time": %q, "stuckAfterSeconds": 3600, "running": 1,
			"tasks": [{"id": %q, "pool": "images", "name": "resize", "key": "bob", "attempt": 1, "ageSeconds": 1.5}],
			"pools": [{
				"id": %.0f, "name": "images", "state": "running", "paused": false,
				"core": 2, "max": 2, "workers": 2, "largest": 2, "active": 1, "queued": 3, "queueCap": 16, "blocked": 0,
				"accepted": 5, "rejected": 1, "succeeded": 0, "failed": 1, "panicked": 0, "discarded": 0, "canceled": 0,
				"keyed": [{"name": "users", "keys": 1, "waiting": 3, "longest": [{"key": "bob", "running": 1, "waiting": 3, "blocked": 0}]}],
				"failures": [{"name": "crop", "key": "ann", "attempt": 1, "error": "too small", "ageSeconds": 2.5}]
			}]
		}`, time.Now().Format(time.RFC3339Nano), task["id"], pool["id"]), serve(in, http.MethodGet, "/?format=json").Body.String())
	})
}

func TestThePoolsStateShowsAPauseAndAShutdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := new(inspect.Inspector)
		f := newFixture(t, in, "p", 1)
		f.start(f, "task", f.hold)
		f.Pause()
		assert.True(t, getOverview(t, in).Pools[0].Paused)
		f.Shutdown()
		assert.False(t, getOverview(t, in).Pools[0].Paused)
		assert.Equal(t, "shutdown", getOverview(t, in).Pools[0].State)
	})
}

func TestNoLimitIsNull(t *testing.T) {
	in := new(inspect.Inspector)
	newFixture(t, in, "p", 1,
		executor.WithWorkers(0, executor.MaxWorkers), executor.WithGrowFirst(), executor.WithQueueCap(executor.Unbounded))
	pool := getOverview(t, in).Pools[0]
	assert.Nil(t, pool.Max)
	assert.Nil(t, pool.QueueCap)
}

func TestOfManyTasksAndKeysOnlyTheTopAreShownWithACount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const n = 2000
		in := new(inspect.Inspector)
		f := newFixture(t, in, "p", n)
		keys, err := executor.NewKeyed[int](f.Pool, executor.Limits{Running: 1, Waiting: 100})
		require.NoError(t, err)
		require.NoError(t, inspect.AddKeyed(&f.probe, "keys", keys))
		for key := range n {
			f.start(keys.For(key), "first", f.hold)
		}
		var want []keyLine
		for i := range 30 {
			line := keyLine{Key: fmt.Sprint(61 * i), Running: 1, Waiting: 30 - i}
			for range line.Waiting {
				f.start(keys.For(61*i), "next", f.hold)
			}
			want = append(want, line)
		}

		got := getOverview(t, in)
		assert.Equal(t, n, got.Running)
		require.Len(t, got.Tasks, 50)
		for i, task := range got.Tasks {
			assert.Equal(t, fmt.Sprint(i), task.Key)
		}
		assert.Equal(t, n, got.Pools[0].Keyed[0].Keys)
		assert.Equal(t, want[:10], got.Pools[0].Keyed[0].Longest)
		assert.Len(t, in.Running(), n)
	})
}

func TestOnlyTheLatestFailuresAreKeptNewestFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := new(inspect.Inspector)
		f := newFixture(t, in, "p", 1)
		for i := range 5 {
			f.start(f, "task", func(context.Context) error { return fmt.Errorf("error %d", i) })
		}
		f.start(f, "task", func(context.Context) error { return (*fs.PathError)(nil) })
		f.start(f, "task", func(context.Context) error { return errors.New("x" + strings.Repeat("é", 1000)) })
		f.start(f, "task", func(context.Context) error { panic("no") })
		var got []string
		for _, failure := range getOverview(t, in).Pools[0].Failures {
			got = append(got, failure.Error)
		}
		assert.Equal(t, []string{"executor: panic: no", "x" + strings.Repeat("é", 149) + "…", "<nil>", "error 4", "error 3"}, got)
	})
}

type account struct{ password string }

func (*account) String() string { panic("a key that is a pointer must not be read") }

func TestKeysAreShownAsTextAndPointersAreNotFollowed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := new(inspect.Inspector)
		f := newFixture(t, in, "p", 4)
		keys, err := executor.NewKeyed[any](f.Pool, executor.Limits{Running: 1})
		require.NoError(t, err)
		pointer := &account{password: "secret"}
		for _, key := range []any{"</script>\xff\x00", netip.MustParseAddr("192.0.2.1"), struct{ A, B int }{1, 2}, pointer} {
			f.start(keys.For(key), "task", f.hold)
		}
		var got []string
		for _, task := range getOverview(t, in).Tasks {
			got = append(got, task.Key)
		}
		assert.Equal(t, []string{"</script>\ufffd\x00", "192.0.2.1", "{1 2}", fmt.Sprintf("*inspect_test.account(%p)", pointer)}, got)
	})
}

func TestThePageIsTheSameUnderAnyPathAndLoadsNothingElse(t *testing.T) {
	in := new(inspect.Inspector)
	page := serve(in, http.MethodGet, "/")
	require.Equal(t, http.StatusOK, page.Code)
	assert.Equal(t, "text/html; charset=utf-8", page.Header().Get("Content-Type"))
	assert.Contains(t, page.Header().Get("Content-Security-Policy"), "default-src 'none'")
	assert.NotRegexp(t, `https?:|\bsrc=|@import|/\* page\.`, page.Body.String())
	assert.Equal(t, page.Body.String(), serve(in, http.MethodGet, "/a/b/c.json").Body.String())
}

func TestABadRequestIsRefusedWithTheValueAndTheRemedy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := new(inspect.Inspector)
		newFixture(t, in, "idle", 1)
		f := newFixture(t, in, "p", 2)
		f.start(f, "ends", sleeping(time.Second))
		f.start(f, "stays", f.hold)
		ended := getOverview(t, in).Tasks[0].ID
		time.Sleep(2 * time.Second)

		for _, c := range []struct {
			method, target string
			code           int
			text           string
		}{
			{http.MethodPost, "/", http.StatusMethodNotAllowed, "the method is POST; the page is read-only"},
			{http.MethodGet, "/?format=xml", http.StatusBadRequest, `format is "xml"; use json`},
			{http.MethodGet, "/?stack=oldest", http.StatusBadRequest, `stack is "oldest"; use the id`},
			{http.MethodGet, "/?stack=" + ended, http.StatusNotFound, "has ended"},
		} {
			w := serve(in, c.method, c.target)
			assert.Equal(t, c.code, w.Code, c.target)
			assert.Contains(t, w.Body.String(), c.text)
		}
	})
}
