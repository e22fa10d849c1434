package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func small() config {
	return config{scenarios: *regexp.MustCompile("capacity 2$"), contenders: *regexp.MustCompile(""), seeds: 1, stretch: 1}
}

func TestEveryContenderGetsAFigureAndTheSameOneEachTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var first, second strings.Builder
		require.NoError(t, run(small(), &first))
		require.NoError(t, run(small(), &second))
		assert.Regexp(t, `\| capacity 2 \|( [01]\.\d\d \|){8}\n`, first.String())
		assert.Equal(t, first.String(), second.String())
	})
}

func TestTheChartNamesItsLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "chart.svg")
		require.NoError(t, drawChart(path, 1))
		svg, err := os.ReadFile(path)
		require.NoError(t, err)
		for name := range colors {
			assert.Contains(t, string(svg), name)
		}
	})
}

func TestABadFlagIsNamed(t *testing.T) {
	for flag, spoil := range map[string]func(*config){
		"-seeds is 0": func(c *config) { c.seeds = 0 },
		"-chart":      func(c *config) { c.chart = "chart.png" },
		"-contenders": func(c *config) { c.contenders = *regexp.MustCompile("nobody") },
	} {
		cfg := small()
		spoil(&cfg)
		assert.ErrorContains(t, run(cfg, new(strings.Builder)), flag)
	}
}
