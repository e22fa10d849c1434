package pooltest

import (
	"bytes"
	"context"
	"encoding/json"
	"log"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

// Recorder is a list that several goroutines may add to. Its zero value is ready.
type Recorder[T any] struct {
	mu    sync.Mutex
	items []T
}

func (r *Recorder[T]) Add(v T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.items = append(r.items, v)
}

// All returns what has been added so far, in order.
func (r *Recorder[T]) All() []T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.items)
}

// HandlerLog collects the calls of an error handler. Its zero value is ready.
type HandlerLog struct {
	Tasks Recorder[executor.Task]
	Errs  Recorder[error]
	mu    sync.Mutex // keeps the two lists in step
}

// Option makes l a pool's error handler.
func (l *HandlerLog) Option() executor.Option {
	return executor.WithErrorHandler(func(task executor.Task, err error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.Tasks.Add(task)
		l.Errs.Add(err)
	})
}

// Crowd measures how many tasks are inside it at once.
type Crowd struct {
	mu        sync.Mutex
	now, most int
}

func (c *Crowd) Change(by int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.now += by
	c.most = max(c.most, c.now)
}

func (c *Crowd) Peak() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.most
}

// Visit is a task that stays for a second.
func (c *Crowd) Visit(context.Context) error {
	c.Change(1)
	defer c.Change(-1)
	time.Sleep(time.Second)
	return nil
}

// LogRecord is a line of the default error handler.
type LogRecord struct {
	Level, Pool, Task, Error, Stack string
	Count                           int
}

// CaptureSlog redirects the default logger. Call the function that it returns once nothing logs any more.
func CaptureSlog(t *testing.T) func() []LogRecord {
	var out bytes.Buffer
	logger, writer, flags := slog.Default(), log.Writer(), log.Flags()
	slog.SetDefault(slog.New(slog.NewJSONHandler(&out, nil)))
	t.Cleanup(func() {
		slog.SetDefault(logger)
		log.SetOutput(writer) // SetDefault redirects package log, and does not undo that
		log.SetFlags(flags)
	})
	return func() (records []LogRecord) {
		for line := range bytes.Lines(out.Bytes()) {
			var r LogRecord
			require.NoError(t, json.Unmarshal(line, &r))
			records = append(records, r)
		}
		return records
	}
}
