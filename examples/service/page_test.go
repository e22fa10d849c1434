package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	"github.com/executor/executor/inspect"
)

var screenshots = flag.String("screenshots", "", "a directory for TestScreenshots to save pictures of the page in")

// openPage serves the handler on loopback, and opens the path in a browser.
func openPage(t *testing.T, h http.Handler, path string) tab {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return openTab(t, server.URL+path)
}

func TestThePageIsOnThePrivatePortOnly(t *testing.T) {
	s := testService(t, 1, 1)
	assert.Equal(t, http.StatusOK, call(t.Context(), s.adminRoutes(), http.MethodGet, "/debug/executor/").Code)
	assert.Equal(t, http.StatusNotFound, call(t.Context(), s.publicRoutes(), http.MethodGet, "/debug/executor/").Code)
}

func TestThePageFollowsThePoolWithoutBeingReloaded(t *testing.T) {
	s := testService(t, 2, 4)
	line, release := sabotage(t, s, "")
	var down atomic.Bool
	const prefix = "/behind/a%20proxy"
	page := openPage(t, http.StripPrefix("/behind/a proxy", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			http.Error(w, "down", http.StatusBadGateway)
			return
		}
		s.adminRoutes().ServeHTTP(w, r)
	})), prefix+"/debug/executor/")
	page.await(".pool > .title > *, #task-count", "render", "running", "none")

	wedge(t, s, "acme", 3)
	require.Equal(t, http.StatusOK, renderFor(t.Context(), s, "globex", 8))
	page.await(".keys td", "acme", "1", "3", "0")
	page.await(".counters dd", "1", "5", "0", "1", "0", "0", "0", "0")
	page.await(".queued b, .workers b", "3", "2")
	page.await("[data-field=queue]", "3 in keys' lines, capacity 4")
	page.await(".name bdi, .key, .in-pool, .attempt", "draw", "acme", "render", "1")
	page.await(".queued [data-field=peak]", "peak 3")
	assert.NotEqual(t, []string{"peak 0"}, page.texts(".throughput [data-field=peak]"))
	assert.Regexp(t, `^M0,100L.*100,0$`, evaluate[string](page, `document.querySelector(".queued .line").getAttribute("d")`))
	assert.Equal(t, line, page.stuckLine())

	s.pool.Pause()
	page.await(".pool .badge", "paused")
	s.pool.Resume()

	// A frozen view stands still, though the page goes on asking.
	page.click("#freeze")
	release()
	require.NoError(t, s.pool.AwaitIdle(t.Context()))
	requests := evaluate[int](page, `performance.getEntriesByType("resource").length`)
	require.Eventually(t, func() bool {
		return evaluate[int](page, `performance.getEntriesByType("resource").length`) > requests+1
	}, patience, 100*time.Millisecond)
	assert.Equal(t, []string{"3"}, page.texts(".queued b"))
	page.click("#freeze")

	// An open stack outlasts its task.
	page.await("#tasks .badge, .stack .here > :last-child", "ended", line)
	page.click("#tasks button")
	page.await("#tasks > li")

	down.Store(true)
	page.await("#status", "No answer, still trying: down")
	down.Store(false)
	page.await("#status", "Live")

	for _, url := range evaluate[[]string](page, `performance.getEntriesByType("resource").map((r) => r.name)`) {
		assert.Regexp(t, `^http://127\.0\.0\.1:\d+`+prefix+`/debug/executor/\?`, url)
	}
}

func TestThePageShowsMarkupAsTextAndFitsAnyWindow(t *testing.T) {
	text := `</script><img src=x onerror="document.title='broken'">&amp;` + strings.Repeat("W", 200)
	inspector := &inspect.Inspector{StuckAfter: time.Nanosecond, OnStuck: func(inspect.Task, string) {}}
	var probe inspect.Probe
	pool, err := executor.NewFixed(60, executor.WithName(text), probe.Option())
	require.NoError(t, err)
	defer pool.Close()
	keys, err := executor.NewKeyed[string](pool, executor.Limits{Running: 60})
	require.NoError(t, err)
	require.NoError(t, errors.Join(probe.Register(inspector, pool), inspect.AddKeyed(&probe, text, keys)))
	defer pool.ShutdownNow()
	submit := func(fn func(context.Context) error) {
		_, err := keys.For(text).Submit(t.Context(), fn, executor.Named(text), executor.Tag("secret"))
		require.NoError(t, err)
	}
	submit(func(context.Context) error { return errors.New(text) })
	require.NoError(t, pool.AwaitIdle(t.Context()))
	for range 60 {
		submit(func(ctx context.Context) error { <-ctx.Done(); return nil })
	}

	page := openPage(t, inspector, "/")
	page.await("#task-count", "the oldest 50 of 60")
	page.await("#warning", "At least 50 tasks have run for more than 0 ms.")
	for _, selector := range []string{".pool h2", ".keys h3", ".keys td", ".name bdi", ".key", ".in-pool"} {
		assert.Contains(t, page.texts(selector)[0], text, selector)
	}
	assert.Equal(t, []string{text, text, text}, page.texts(".failures td:not(.number)"))
	assert.Zero(t, evaluate[int](page, `document.images.length`))
	assert.NotContains(t, page.texts("body")[0], "secret")

	page.stuckLine()
	for scheme, background := range map[string]string{"light": "rgb(244, 245, 247)", "dark": "rgb(15, 18, 23)"} {
		for _, width := range []int64{320, 800, 1400} {
			page.look(width, scheme)
			assert.Equal(t, background, evaluate[string](page, `getComputedStyle(document.body).backgroundColor`))
			assert.LessOrEqual(t, evaluate[int64](page, `document.documentElement.scrollWidth`), width)
		}
	}
}

// TestScreenshots takes the manual's picture, of the service under load with one tenant stuck:
//
//	go test -trimpath -run Screenshots -screenshots /tmp && cp /tmp/light.png ../../docs/inspect.png
func TestScreenshots(t *testing.T) {
	if *screenshots == "" {
		t.Skip("needs -screenshots")
	}
	s := testService(t, 3, 12)
	sabotage(t, s, "the palette is empty")
	page := openPage(t, s.adminRoutes(), "/debug/executor/")
	load := func(d time.Duration) {
		for i, end := 0, time.Now().Add(d); time.Now().Before(end); i++ {
			go renderFor(t.Context(), s, []string{"globex", "initech", "umbrella"}[i%3], 200)
			if i%200 == 199 {
				go renderFor(t.Context(), s, "acme", 200)
			}
			time.Sleep(time.Duration(15+i%300/10) * time.Millisecond)
		}
	}
	load(8 * time.Second)
	wedge(t, s, "acme", 1)
	renderFor(t.Context(), s, "initech", panicking)
	load(stuckAfter)
	page.stuckLine()
	load(time.Second)
	for name, width := range map[string]int64{"": 1100, "narrow-": 380} {
		for _, scheme := range []string{"light", "dark"} {
			page.look(width, scheme)
			page.screenshot(filepath.Join(*screenshots, fmt.Sprintf("%s%s.png", name, scheme)))
		}
	}
}
