package inspect

import (
	"fmt"
	"strings"
	"sync"

	"github.com/executor/executor"
)

// A task's stack is that of the goroutine that has its label and is inside a
// task. (Goroutines that a task starts inherit the label, but are inside none.)
//
// A goroutine has one label, so a task loses its own while another runs nested on
// its goroutine. Go cannot read a goroutine's labels, so the nested task ends by
// restoring those of its context. That gives the outer task its label back if the
// outer task submitted the nested one with its own context, and otherwise does not.
// So the search has three steps:
//
//  1. The goroutines with the task's label.
//  2. Those that run, nested, a task that it submitted, directly or not.
//  3. Those that are inside more tasks than their label accounts for. This step is a
//     guess, and the result says so.

// shownStacks is how many stacks a search gives when it cannot tell which is the task's.
const shownStacks = 5

// found is the result of the search for one task's stack.
type found struct {
	stacks  []*stack // all different; none if the task has ended
	omitted int      // how many more there are
	guess   bool
}

func newFound(stacks []*stack, guess bool) found {
	var f found
	seen := map[*stack]bool{}
	for _, s := range stacks {
		if !seen[s] {
			seen[s] = true
			f.stacks = append(f.stacks, s)
		}
	}
	f.omitted = max(0, len(f.stacks)-shownStacks)
	f.stacks = f.stacks[:len(f.stacks)-f.omitted]
	f.guess = len(f.stacks) > 1 || len(f.stacks) == 1 && guess
	return f
}

// note explains a result that is not certain.
func (f found) note() string {
	if !f.guess {
		return ""
	}
	note := "The task's pprof label does not single out its goroutine. These are the stacks that may be the task's"
	if f.omitted > 0 {
		note += fmt.Sprintf(", but for %d more", f.omitted)
	}
	return note + "."
}

// String writes the stacks much as a panic does.
func (f found) String() string {
	var b strings.Builder
	if f.guess {
		fmt.Fprintln(&b, f.note())
	}
	for _, s := range f.stacks {
		if f.guess {
			b.WriteByte('\n')
		}
		for _, frame := range s.frames {
			fmt.Fprintf(&b, "%s\n\t%s\n", frame.Function, frame.Location)
		}
	}
	return b.String()
}

// stacksOf finds the stack of each run, all in one profile.
func (in *Inspector) stacksOf(runs []run) []found {
	goroutines := in.readGoroutines()
	byLabel := map[string][]*stack{}
	for _, g := range goroutines {
		byLabel[g.label] = append(byLabel[g.label], g.stack)
	}
	displaced := sync.OnceValues(func() (map[*runContext][]*stack, found) { return in.searchDisplaced(goroutines, byLabel) })

	results := make([]found, len(runs))
	for i, r := range runs {
		if r.ended() {
			continue // another task may have had its label in the profile
		}
		stacks := byLabel[r.label()]
		if len(stacks) == 0 {
			lent, unexplained := displaced()
			if stacks = lent[r.ctx]; len(stacks) == 0 {
				results[i] = unexplained
				continue
			}
		}
		results[i] = newFound(stacks, false)
	}
	return results
}

// searchDisplaced does steps 2 and 3, for all runs at once.
func (in *Inspector) searchDisplaced(goroutines []goroutine, byLabel map[string][]*stack) (map[*runContext][]*stack, found) {
	runs, _ := oldestRuns(in.probes(), executor.Unbounded)
	owners := make(map[string]*runContext, len(runs))
	submitters := map[*runContext]*runContext{}
	for _, r := range runs {
		if owners[r.label()] = r.ctx; r.submitter != nil {
			submitters[r.ctx] = r.submitter
		}
	}
	lent := map[*runContext][]*stack{}
	var unexplained []*stack
	for _, g := range goroutines {
		if g.label == "" && g.ofPool {
			continue // a worker of a pool that has no probe
		}
		c := owners[g.label]
		if c == nil || g.tasks > 1 || len(byLabel[g.label]) > 1 {
			unexplained = append(unexplained, g.stack)
		}
		for outer := 1; c != nil && outer < g.tasks; outer++ {
			if c = submitters[c]; c != nil {
				lent[c] = append(lent[c], g.stack)
			}
		}
	}
	return lent, newFound(unexplained, true)
}
