package main

import (
	"io"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// tiny is a scale at which every workload takes moments.
const tiny scale = 1000

func TestEveryWorkloadRunsAndGivesEachFigure(t *testing.T) {
	for _, s := range suites {
		for _, w := range s.workloads {
			t.Run(w.name, func(t *testing.T) {
				for _, r := range race(w, 1, tiny) {
					for _, e := range r.entries {
						assert.False(t, math.IsNaN(e.median) || math.IsInf(e.median, 0), "%s: %s gave %v", r.label, e.name, e.median)
					}
					for _, target := range r.targets {
						_, _, ok := r.ratio(target.against)
						assert.True(t, ok, "%s: both %s and %s must run", r.label, ours, target.against)
					}
				}
			})
		}
	}
}

func TestContendersRotateAndTheWarmUpIsNotCounted(t *testing.T) {
	var order string
	scripted := func(name string, values ...float64) contender {
		return contender{name: name, run: func(scale) []float64 {
			order += name
			v := values[0]
			values = values[1:]
			return []float64{v}
		}}
	}
	rows := race(workload{
		maxRounds:  3,
		figures:    []figure{{}},
		contenders: []contender{scripted("a", 99, 3, 1, 2), scripted("b", 99, 5, 50, 4), scripted("c", 0, 7, 8, 9)},
	}, 10, 1)

	assert.Equal(t, "abc"+"abc"+"bca"+"cab", order)
	for i, want := range []float64{2, 5, 8} {
		assert.Equal(t, want, rows[0].entries[i].median)
	}
}

func TestReportJudgesEachTargetAgainstItsRival(t *testing.T) {
	var out strings.Builder
	report(&out, suite{title: "Title"}, []row{{
		figure: figure{label: "Job", unit: inNanoseconds, atMost: 50, targets: []target{
			{bestLibrary, 3}, {"channel", 1}, {"slow", 0}, {"absent", 1},
		}},
		entries: []entry{
			{contender{name: ours}, 100},
			{contender{name: "slow", library: true}, 2500},
			{contender{name: "fast", library: true}, 300},
			{contender{name: "channel"}, 90},
		},
	}})
	assert.Equal(t, `
## Title

| Median | executor | slow | fast | channel |
|---|--:|--:|--:|--:|
| Job | 100 ns | 2.50 µs | 300 ns | 90.0 ns |

| Rival ÷ executor | Rival | Measured | Target | Result |
|---|--:|--:|--:|--:|
| Job | best library (fast) | 3.00 | ≥ 3 | met |
| Job | channel | 0.90 | ≥ 1 | **missed** |
| Job | slow | 25.0 |  |  |
| Job |  | 100 ns | ≤ 50.0 ns | **missed** |
`, out.String())
}

func tinyConfig(workloads, contenders string) config {
	return config{workloads: *regexp.MustCompile(workloads), contenders: *regexp.MustCompile(contenders), rounds: 1, scale: tiny}
}

func TestFlagsChooseWhatIsPrintedAndDrawn(t *testing.T) {
	cfg := tinyConfig("flood/1x2$", "executor|ants")
	cfg.chart, cfg.profile = filepath.Join(t.TempDir(), "chart.svg"), filepath.Join(t.TempDir(), "cpu.prof")
	var out strings.Builder
	require.NoError(t, run(cfg, &out, io.Discard))

	assert.Contains(t, out.String(), "| Median | executor | ants |\n")
	assert.NotContains(t, out.String(), "256 workers")
	chart := string(must(os.ReadFile(cfg.chart)))
	assert.Contains(t, chart, "Empty tasks, 1 producer, 2 workers")
	assert.Contains(t, chart, "× ants")
	assert.NotEmpty(t, must(os.ReadFile(cfg.profile)))
}

func TestBadFlagsAreNamed(t *testing.T) {
	for want, spoil := range map[string]func(*config){
		`-rounds is 0`:      func(c *config) { c.rounds = 0 },
		`-chart is "a.txt"`: func(c *config) { c.chart = "a.txt" },
		`-run "absent"`:     func(c *config) { c.workloads = *regexp.MustCompile("absent") },
		`no headline ratio`: func(c *config) { c.chart = filepath.Join(t.TempDir(), "chart.svg") },
	} {
		cfg := tinyConfig("flood/1x2$", ours)
		spoil(&cfg)
		assert.ErrorContains(t, run(cfg, io.Discard, io.Discard), want)
	}
}

func TestLostAndRepeatedTasksAreCaught(t *testing.T) {
	for _, runs := range []int{1, 3} {
		synctest.Test(t, func(t *testing.T) {
			left := newCountdown(2)
			for range runs {
				left.done()
			}
			assert.Panics(t, left.wait, "%d runs of 2 tasks", runs)
		})
	}
}

func TestPercentilesAreByNearestRank(t *testing.T) {
	var samples []time.Duration
	for i := range time.Duration(1000) {
		samples = append(samples, 1000-i)
	}
	assert.Equal(t, []float64{500, 990, 999}, percentiles(samples, 50, 99, 99.9))
}
