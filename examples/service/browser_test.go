package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// needProgram returns the path of a program. Without it the test is skipped, or fails if CI is set.
func needProgram(t *testing.T, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("CI") == "" {
		t.Skipf("needs %s: apt-get install %[1]s", name)
	}
	require.NoError(t, err)
	return path
}

// tab is a page in headless Chromium. An exception in it, or anything that its content security policy blocks, fails the test.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openTab(t *testing.T, url string) tab {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 5*patience)
	t.Cleanup(cancel)
	ctx, stop := chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(needProgram(t, "chromium")),
		chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	)...)
	t.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(ctx)
	var console sync.WaitGroup
	t.Cleanup(func() {
		assert.NoError(t, chromedp.Cancel(ctx))
		closeTab()
		console.Wait()
	})
	messages := chromedp.Console(ctx)
	console.Go(func() {
		for m, err := range messages {
			if err == nil {
				assert.Contains(t, m.Text, "Failed to load resource", "in the console") // the page shows those itself
			}
		}
	})
	b := tab{t, ctx}
	require.NoError(t, chromedp.Do(ctx, chromedp.Navigate(url)))
	b.look(1100, "light")
	return b
}

// look sets the width of the window and the colour scheme.
func (b tab) look(width int64, scheme string) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, chromedp.EmulateViewport(width, 600)))
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	require.NoError(b.t, err)
}

func evaluate[T any](b tab, format string, args ...any) T {
	b.t.Helper()
	v, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](fmt.Sprintf(format, args...)))
	require.NoError(b.t, err)
	return v
}

// texts returns the text of each visible element that the selector matches.
func (b tab) texts(selector string) []string {
	b.t.Helper()
	return evaluate[[]string](b, `[...document.querySelectorAll(%q)].filter((e) => e.checkVisibility()).map((e) => e.textContent)`, selector)
}

// await waits until the page has refreshed itself to show the texts.
func (b tab) await(selector string, want ...string) {
	b.t.Helper()
	require.EventuallyWithT(b.t, func(c *assert.CollectT) {
		assert.Equal(c, append([]string{}, want...), b.texts(selector), selector)
	}, patience, 100*time.Millisecond)
}

func (b tab) click(selector string) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, chromedp.Click(chromedp.CSS(selector))))
}

// stuckLine opens the stack of the oldest task, and returns the line that the page marks in it.
func (b tab) stuckLine() string {
	b.t.Helper()
	b.click("#tasks > li:first-child button")
	require.NoError(b.t, chromedp.Do(b.ctx, chromedp.WaitVisible(chromedp.CSS(".stack .here"))))
	return b.texts(".stack .here > :last-child")[0]
}

func (b tab) screenshot(path string) {
	b.t.Helper()
	png, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
	require.NoError(b.t, err)
	require.NoError(b.t, os.WriteFile(path, png, 0o600))
}
