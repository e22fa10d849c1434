package inspect

import (
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/executor/executor"
)

// This file has what the page is told, as JSON. docs/inspect.md describes the fields.

// shownTasks is how many of the running tasks the page lists.
const shownTasks = 50

type overview struct {
	Time       time.Time  `json:"time"`
	StuckAfter float64    `json:"stuckAfterSeconds"`
	Pools      []poolView `json:"pools"`
	Running    int        `json:"running"`
	Tasks      []taskView `json:"tasks"`
}

type poolView struct {
	ID     uint64 `json:"id"`
	Name   string `json:"name"`
	State  string `json:"state"`
	Paused bool   `json:"paused"`

	Core     int  `json:"core"`
	Max      *int `json:"max"` // nil if there is no limit
	Workers  int  `json:"workers"`
	Largest  int  `json:"largest"`
	Active   int  `json:"active"`
	Queued   int  `json:"queued"`
	QueueCap *int `json:"queueCap"` // nil if there is no limit
	Blocked  int  `json:"blocked"`

	Accepted  uint64 `json:"accepted"`
	Rejected  uint64 `json:"rejected"`
	Succeeded uint64 `json:"succeeded"`
	Failed    uint64 `json:"failed"`
	Panicked  uint64 `json:"panicked"`
	Discarded uint64 `json:"discarded"`
	Canceled  uint64 `json:"canceled"`

	Keyed    []keyedView   `json:"keyed"`
	Failures []failureView `json:"failures"`
}

type keyedView struct {
	Name    string    `json:"name"`
	Keys    int       `json:"keys"`
	Waiting int       `json:"waiting"`
	Longest []keyView `json:"longest"`
}

type keyView struct {
	Key     string `json:"key"`
	Running int    `json:"running"`
	Waiting int    `json:"waiting"`
	Blocked int    `json:"blocked"`
}

type failureView struct {
	Name    string  `json:"name"`
	Key     string  `json:"key"`
	Attempt int     `json:"attempt"`
	Error   string  `json:"error"`
	Age     float64 `json:"ageSeconds"`
}

type taskView struct {
	ID      string  `json:"id"`
	Pool    string  `json:"pool"`
	Name    string  `json:"name"`
	Key     string  `json:"key"`
	Attempt int     `json:"attempt"`
	Age     float64 `json:"ageSeconds"`
}

type stackView struct {
	Note   string        `json:"note"`
	Stacks [][]frameView `json:"stacks"`
}

type frameView struct {
	frame
	Library bool `json:"library"` // in the standard library or the pool
}

// runIDFormat makes a task's ID from its probe's ID and its run's number.
const runIDFormat = "%d-%d"

func (in *Inspector) overview() overview {
	probes := in.probes()
	view := overview{StuckAfter: in.StuckAfter.Seconds(), Pools: []poolView{}, Tasks: []taskView{}}
	for _, p := range probes {
		view.Pools = append(view.Pools, p.view())
	}
	var runs []run
	runs, view.Running = oldestRuns(probes, shownTasks)
	view.Time = time.Now()
	for _, r := range runs {
		t := r.describe(view.Time)
		view.Tasks = append(view.Tasks, taskView{
			ID:   fmt.Sprintf(runIDFormat, r.probe.id, r.number),
			Pool: clip(t.Pool), Name: clip(t.Name), Key: keyText(t.Key), Attempt: t.Attempt, Age: t.Age.Seconds(),
		})
	}
	return view
}

func (p *Probe) view() poolView {
	p.mu.Lock()
	pool, s, keyed, failures := p.pool, p.final, p.keyed, slices.Clone(p.failures)
	p.mu.Unlock()
	if pool != nil {
		s = pool.Stats()
	}
	view := poolView{
		ID: p.id, Name: clip(p.name), State: strings.ToLower(s.State.String()), Paused: pool != nil && pool.Paused(),
		Core: s.Core, Max: limit(s.Max, executor.MaxWorkers), Workers: s.Workers, Largest: s.Largest, Active: s.Active,
		Queued: s.Queued, QueueCap: limit(s.QueueCap, executor.Unbounded), Blocked: s.Blocked,
		Accepted: s.Accepted, Rejected: s.Rejected,
		Succeeded: s.Succeeded, Failed: s.Failed, Panicked: s.Panicked, Discarded: s.Discarded, Canceled: s.Canceled,
		Keyed: []keyedView{}, Failures: []failureView{},
	}
	for _, read := range keyed {
		view.Keyed = append(view.Keyed, read())
	}
	for _, f := range slices.Backward(failures) {
		view.Failures = append(view.Failures, failureView{
			Name: clip(f.name), Key: keyText(f.key), Attempt: f.attempt, Error: f.text, Age: (p.now() - f.at).Seconds(),
		})
	}
	return view
}

func limit(n, none int) *int {
	if n == none {
		return nil
	}
	return &n
}

func (f found) view() stackView {
	view := stackView{Note: f.note(), Stacks: [][]frameView{}}
	program := []string{"main."}
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Path != "" {
		program = append(program, build.Main.Path+".", build.Main.Path+"/")
	}
	for _, s := range f.stacks {
		var frames []frameView
		for _, f := range s.frames {
			// Outside the standard library, a package's path begins with a domain, unless it is in the program's own module.
			first, _, hasSlash := strings.Cut(f.Function, "/")
			standard := (!hasSlash || !strings.Contains(first, ".")) && !f.startsWith(program...)
			frames = append(frames, frameView{f, standard || f.inPool()})
		}
		view.Stacks = append(view.Stacks, frames)
	}
	return view
}
