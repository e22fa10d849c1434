// Package model_test plays random scripts on a real pool and on a sequential model
// of its contract, and compares all that a user can see after each step.
//
// This file plays a script. The steps are in steps_test.go and submit_test.go, the
// real pool is in subject_test.go, and what is compared is in view_test.go. The
// rest is the model, which starts at state_test.go and explore_test.go.
package model_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	"github.com/executor/executor/internal/seeded"
)

var modelRuns = flag.Int("model.runs", 150, "number of scripts that the model test plays")

const scriptLen = 1200

func TestEveryStepOfARandomScriptMatchesTheModel(t *testing.T) {
	first, cutShort := seeded.Seed(t), 0
	for seed := first; seed != first+uint64(*modelRuns) && !t.Failed(); seed++ {
		if !play(t, randomScript(seed), fmt.Sprint("the script of -seed=", seed)) {
			cutShort++
		}
	}
	t.Logf("%d scripts were cut short by a step with too many possible orders", cutShort)
	assert.LessOrEqual(t, cutShort, 10+*modelRuns/10)
}

// Only one random script in thousands reaches these states. A change to how scripts are read needs new seeds.
func TestScriptsThatReachRareStatesMatchTheModel(t *testing.T) {
	for state, seed := range map[string]uint64{
		"a submitter that waits for the queue lacks other room for a moment":  16064473966420213440,
		"the oldest submitter of a line goes to wait for other room":          6846206054476279681,
		"an overdue submitter of a line waits for the total":                  571092722389239630,
		"Coalesce replaces a retry that ran on a lent slot":                   4984575742336535702,
		"Coalesce replaces a retry whose key has become serial":               17373727630527898571,
		"a group fails before a new worker begins its task":                   2204802855894793422,
		"a task that has waited in a line loses its slot, and starts later":   18208734456519098390,
		"a task that waits in an outer line is sent back to its key's":        5643239672300067485,
		"a submitter becomes the oldest while a new worker is about to start": 17943425234751307018,
	} {
		t.Run(state, func(t *testing.T) { play(t, randomScript(seed), fmt.Sprint("the script of -seed=", seed)) })
	}
}

func FuzzModel(f *testing.F) {
	for seed := range uint64(16) {
		f.Add(randomScript(seed)[:scriptLen/4])
	}
	f.Fuzz(func(t *testing.T, script []byte) { play(t, script[:min(len(script), scriptLen)], "the script") })
}

func randomScript(seed uint64) []byte {
	rng, script := rand.New(rand.NewPCG(seed, 0)), make([]byte, scriptLen)
	for i := range script {
		script[i] = byte(rng.Uint32())
	}
	return script
}

// player plays one script. Each step makes one call and lets the pool come to
// rest. Of the states that the model allows then, those that look like the pool are kept.
type player struct {
	t      *testing.T
	script []byte // the choices still to be made
	log    []func() string

	pool       *subject
	candidates []*model // none once a step has had too many possible orders
	features   features
	keys       keySettings
}

// play reports whether the script was played to its end.
func play(t *testing.T, script []byte, name string) (complete bool) {
	synctest.Test(t, func(t *testing.T) {
		p := &player{t: t, script: script}
		p.build()
		defer p.pool.abandon()
		defer func() {
			if t.Failed() {
				t.Logf("after these steps of %s:\n%s", name, p.history())
			}
		}()
		for len(p.script) > 0 && p.goesOn() {
			p.step()
			p.compare()
		}
		for i := 0; p.goesOn(); i++ {
			p.drainStep(i)
			p.compare()
		}
		complete = len(p.candidates) > 0
	})
	return complete
}

func (p *player) goesOn() bool {
	return len(p.candidates) > 0 && p.model().State != executor.StateTerminated
}

// drainStep is one step on the way to termination. Series, and tasks that wait for each other, need ShutdownNow.
func (p *player) drainStep(i int) {
	const patience = 40
	require.Less(p.t, i, patience+3*maxTasks, "the pool does not terminate")
	switch {
	case i == 0:
		p.shutdown()
	case i == patience:
		p.shutdownNow()
	case !p.finish():
		p.sleep(2 * time.Millisecond)
	}
}

// model returns one of the candidates, for what they all have in common.
func (p *player) model() *model { return p.candidates[0] }

// apply makes a call on each candidate.
func (p *player) apply(call func(*model)) {
	for _, m := range p.candidates {
		call(m)
	}
}

// keep is apply for a call that has a result, and keeps the candidates that agree with the pool on it.
func (p *player) keep(result any, agrees func(*model) bool) {
	p.candidates = slices.DeleteFunc(p.candidates, func(m *model) bool { return !agrees(m) })
	require.NotEmpty(p.t, p.candidates, "the last call returned %v", result)
}

func (p *player) compare() {
	synctest.Wait()
	got := p.pool.view()
	possible, ok := rests(p.candidates)
	require.True(p.t, !ok || len(possible) > 0, "the model never comes to rest")
	p.candidates = nil
	for _, m := range possible {
		if m.view() == got {
			p.candidates = append(p.candidates, m)
		}
	}
	if ok && len(p.candidates) == 0 {
		var diffs []string
		for _, m := range possible {
			diffs = append(diffs, differences(m.view(), got))
		}
		nearest := slices.MinFunc(diffs, func(a, b string) int { return len(a) - len(b) })
		p.t.Fatalf("the pool is in none of the %d states that the model allows; the nearest differs in\n%s", len(possible), nearest)
	}
}

func (p *player) note(format string, args ...any) {
	p.log = append(p.log, func() string { return fmt.Sprintf(format, args...) })
}

func (p *player) history() string {
	var b strings.Builder
	for _, entry := range p.log {
		b.WriteString(entry() + "\n")
	}
	return b.String()
}

// pick returns the script's next choice, below n.
func (p *player) pick(n int) (choice int) {
	if len(p.script) > 0 {
		choice, p.script = int(p.script[0])%n, p.script[1:]
	}
	return choice
}

func (p *player) oneIn(n int) bool { return p.pick(n) == n-1 }

func pickOf[T any](p *player, choices ...T) T { return choices[p.pick(len(choices))] }

// pickTask returns one of the tasks that match, or 0. match must go by what a user can see.
func (p *player) pickTask(match func(*task) bool) taskID {
	var ids []taskID
	for t := range p.model().all {
		if match(t) {
			ids = append(ids, t.id)
		}
	}
	if len(ids) == 0 {
		return 0
	}
	return pickOf(p, ids...)
}
