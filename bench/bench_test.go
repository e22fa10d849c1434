package main

import (
	"io"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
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
					assert.NotEmpty(t, r.cell(ours), r.label)
					if r.baseline != "" {
						assert.NotEmpty(t, r.cell(r.baseline), "%s: the baseline %s must run", r.label, r.baseline)
					}
					if r.headline {
						_, ok := r.bar()
						assert.True(t, ok, "%s: the chart needs a rival", r.label)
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

// rowOf returns a row of times. Those of "slow" and "fast" are libraries'.
func rowOf(f figure, us, slow, fast, baseline float64) row {
	return row{figure: f, entries: []entry{
		{contender{name: ours}, us},
		{contender{name: "slow", library: true}, slow},
		{contender{name: "fast", library: true}, fast},
		{contender{name: channel}, baseline},
	}}
}

func TestSummaryNamesTheBestLibraryAndTheBaseline(t *testing.T) {
	var out strings.Builder
	report(&out, suite{title: "Title"}, []row{
		rowOf(timed("Job", channel), 100, 2500, 300, 90),
		rowOf(timed("Stall", channel), 1e7, 2e7, 3e7, 1300),
		rowOf(timed("No baseline", ""), 100, 2500, 300, 90),
		rowOf(bySize(channel, "Growth")[0], 1, 3, 2, 4),
	}, false)
	assert.Equal(t, `
## Title

| Workload | executor | Best library | Ratio | Baseline | Ratio |
|---|--:|--:|--:|--:|--:|
| Job | 100 ns | fast: 300 ns | 3.00 | channel: 90.0 ns | 0.90 |
| Stall | 10.0 ms | slow: 20.0 ms | 2.00 | channel: 1.30 µs | 0.00013 |
| No baseline | 100 ns | fast: 300 ns | 3.00 |  |  |
| Growth | 1.00× | fast: 2.00× |  | channel: 4.00× |  |
`, out.String())
}

func TestRivalsThatRunWithoutUsAreShownInAGrid(t *testing.T) {
	r := rowOf(timed("Job", channel), 100, 2500, 300, 90)
	r.entries = r.entries[1:]
	var out strings.Builder
	report(&out, suite{title: "Title"}, []row{r}, false)
	assert.Equal(t, `
## Title

| Median | slow | fast | channel |
|---|--:|--:|--:|
| Job | 2.50 µs | 300 ns | 90.0 ns |
`, out.String())
}

func TestBarIsAgainstTheBestLibraryAndItsCaptionAddsTheBaseline(t *testing.T) {
	r := rowOf(charted("Job", channel), 100, 2500, 300, 90)
	b, _ := r.bar()
	assert.Equal(t, bar{"Job", "3.00× fast (0.90× channel)", 3}, b)

	r.entries = slices.Delete(r.entries, 1, 3)
	b, _ = r.bar()
	assert.Equal(t, bar{"Job", "0.90× channel", 0.9}, b)
}

func tinyConfig(workloads, contenders string) config {
	return config{workloads: *regexp.MustCompile(workloads), contenders: *regexp.MustCompile(contenders), rounds: 1, scale: tiny}
}

func TestFlagsChooseWhatIsPrintedAndDrawn(t *testing.T) {
	cfg := tinyConfig("flood/1x2$", "executor|ants")
	cfg.chart, cfg.profile = filepath.Join(t.TempDir(), "chart.svg"), filepath.Join(t.TempDir(), "cpu.prof")
	cfg.grid = true
	var out strings.Builder
	require.NoError(t, run(cfg, &out, io.Discard))

	assert.Contains(t, out.String(), "| Median | executor | ants |\n")
	assert.Contains(t, out.String(), "| Workload | executor | Best library | Ratio |\n")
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
