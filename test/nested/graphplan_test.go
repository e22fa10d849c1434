package nested_test

import (
	"cmp"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/executor/executor"
)

// This file draws the graphs that graph_test.go runs.
//
// A task waits only for tasks that it submits, or that were submitted before it,
// so the waits form no cycle. Slots are locks, and are kept from forming one in the
// usual way: the lines have an order, and a task needs, directly or not, only
// lines that come after all those that it holds. The exception is a slot that it lends itself.

// lineSet has one bit for each line of a graph.
type lineSet uint

func (s lineSet) has(line int) bool { return s&(1<<line) != 0 }

// precedes reports whether each line of s comes before each of later.
func (s lineSet) precedes(later lineSet) bool { return later&(1<<bits.Len(uint(s))-1) == 0 }

// onPool stands for the pool itself, where a line's number is expected.
const onPool = -1

type linePlan struct {
	outer    int // an earlier line, or onPool
	key      bool
	limits   executor.Limits
	interval time.Duration // between tokens; 0 for no rate
	burst    int
}

type graphPlan struct {
	lines   []linePlan
	callers []*taskPlan // each runs on a goroutine of its own, outside the pool
}

// path returns the lines in which a task of the given line takes a slot.
func (g *graphPlan) path(line int) lineSet {
	if line == onPool {
		return 0
	}
	return 1<<line | g.path(g.lines[line].outer)
}

type taskPlan struct {
	id       int
	line     int
	priority int
	failures int   // attempts that fail, each after all the steps
	deps     []int // among the futures in its scope
	detached bool  // its submitter may return first
	steps    []stepPlan

	prerequisites []*taskPlan // what deps stands for
	holds         lineSet
	unlent        lineSet // the lines that it needs while it runs, and does not lend itself
}

// needs returns the lines that t and its dependencies pass, which a task that
// waits for t can lend, and those that they need while they run.
func (t *taskPlan) needs() (toStart, toFinish lineSet) {
	toStart, toFinish = t.holds, t.unlent
	for _, u := range t.prerequisites {
		s, f := u.needs()
		toStart, toFinish = toStart|s, toFinish|f
	}
	return toStart, toFinish
}

type stepKind int

const (
	stepWork   stepKind = iota // keeps the worker for some time
	stepSubmit                 // submits tasks[0], and adds its future to the scope
	stepGet                    // waits for a future in the scope
	stepGroup                  // runs tasks as a group
	stepMap                    // runs tasks through Map
	stepGo                     // adds tasks[0] to the group that this task is in
)

type stepPlan struct {
	kind   stepKind
	length time.Duration
	tasks  []*taskPlan
	future int
	limit  int     // MaxInFlight, or 0
	outer  int     // the wait uses the context of the task so many levels further out
	lends  lineSet // the slots that the task may lend during this step
}

// scopePlan is what a task inherits from the one that submits it.
type scopePlan struct {
	futures []*taskPlan
	group   *[]*taskPlan // all the tasks of its group, if it is in one
	depth   int
	outers  []*taskPlan // the tasks further out that are sure to outlast it, the nearest first
}

type planner struct {
	*rand.Rand
	graphPlan
	tasks, budget int
	shared        *taskPlan // the one task whose context others wait with
}

func (p *planner) oneIn(n int) bool { return p.IntN(n) == 0 }

func drawGraph(rng *rand.Rand) *graphPlan {
	p := &planner{Rand: rng}
	for i := range 1 + p.IntN(5) {
		ln := linePlan{outer: onPool, key: p.oneIn(2)}
		ln.limits = executor.Limits{Running: 1 + p.IntN(2), Waiting: []int{0, 1, executor.Unbounded}[p.IntN(3)]}
		if i > 0 && p.oneIn(2) {
			// Each bulkhead is followed at once by those inside it, so no other line comes between them in the order.
			for ln.outer = i - 1; ln.outer != onPool && p.oneIn(2); {
				ln.outer = p.lines[ln.outer].outer
			}
		}
		if p.oneIn(4) {
			ln.interval, ln.burst = time.Duration(1+p.IntN(2))*time.Millisecond, 1+p.IntN(2)
		}
		p.lines = append(p.lines, ln)
	}
	size := 2 + p.IntN(12)
	for range 1 + p.IntN(3) {
		p.budget += size
		caller := &taskPlan{line: onPool}
		p.drawSteps(caller, scopePlan{})
		p.callers = append(p.callers, caller)
	}
	return &p.graphPlan
}

// drawTask returns a task that still has to be placed on a line.
func (p *planner) drawTask(in scopePlan, mayDepend bool) *taskPlan {
	p.tasks++
	p.budget--
	t := &taskPlan{id: p.tasks, priority: p.IntN(3)}
	if p.oneIn(5) {
		t.failures = 1 + p.IntN(2)
	}
	for mayDepend && len(in.futures) > 0 && p.oneIn(4) {
		i := p.IntN(len(in.futures))
		t.deps, t.prerequisites = append(t.deps, i), append(t.prerequisites, in.futures[i])
	}
	in.depth++
	p.drawSteps(t, in)
	return t
}

// waitedFor returns the lines that t's waits need, and that it could lend if it held them.
func (t *taskPlan) waitedFor() (lendable lineSet) {
	for _, s := range t.steps {
		lendable |= s.lends
	}
	return lendable
}

// place puts tasks on one line, which is chosen so that none of them needs an earlier one.
func (p *planner) place(tasks []*taskPlan) {
	fits := func(line int) bool {
		held := p.path(line)
		return !slices.ContainsFunc(tasks, func(t *taskPlan) bool { return !held.precedes(t.unlent | t.waitedFor()&^held) })
	}
	line := onPool
	for range 3 {
		if candidate := p.IntN(len(p.lines)+1) - 1; fits(candidate) {
			line = candidate
			break
		}
	}
	for _, t := range tasks {
		t.line, t.holds = line, p.path(line)
		t.unlent |= t.waitedFor() &^ t.holds
	}
}

// await returns step, made a wait of t for the given tasks.
func (p *planner) await(t *taskPlan, step stepPlan, tasks ...*taskPlan) stepPlan {
	for _, u := range tasks {
		toStart, toFinish := u.needs()
		if t.unlent |= toFinish; step.outer == 0 {
			step.lends |= toStart
		} else {
			t.unlent |= toStart // on a worker of its own, the context does not say which slots it holds
		}
	}
	return step
}

func (p *planner) drawSteps(t *taskPlan, in scopePlan) {
	in.futures = slices.Clip(in.futures)
	var owed []int // futures that it must wait for
	newWait := func(kind stepKind) stepPlan {
		step := stepPlan{kind: kind}
		if len(in.outers) > 0 && p.oneIn(3) {
			p.shared = cmp.Or(p.shared, in.outers[p.IntN(len(in.outers))])
			step.outer = 1 + slices.Index(in.outers, p.shared)
		}
		return step
	}
	get := func(future int) {
		step := newWait(stepGet)
		step.future = future
		t.steps = append(t.steps, p.await(t, step, in.futures[future]))
	}
	inner := func(outlasted bool, group *[]*taskPlan) scopePlan {
		s := scopePlan{futures: in.futures, group: group, depth: in.depth}
		if outlasted && in.depth > 0 {
			s.outers = append([]*taskPlan{t}, in.outers...)
		}
		return s
	}
	for range p.IntN(4) + max(0, 3-2*in.depth) {
		switch n := p.IntN(10); {
		case n < 2 && len(in.futures) > 0:
			get(p.IntN(len(in.futures)))
		case n < 4 || p.budget <= 0 || in.depth > 4:
			t.steps = append(t.steps, stepPlan{kind: stepWork, length: time.Duration(p.IntN(3)) * time.Millisecond})
		case n < 5 && in.group != nil:
			u := p.drawTask(inner(false, in.group), true)
			*in.group = append(*in.group, u)
			t.steps = append(t.steps, stepPlan{kind: stepGo, tasks: []*taskPlan{u}})
		case n < 8:
			detached := p.oneIn(5)
			u := p.drawTask(inner(!detached, nil), true)
			p.place([]*taskPlan{u})
			if u.detached = detached; !detached {
				owed = append(owed, len(in.futures))
			}
			in.futures = append(slices.Clip(in.futures), u)
			t.steps = append(t.steps, stepPlan{kind: stepSubmit, tasks: []*taskPlan{u}})
		default:
			step, all := newWait(stepGroup), new([]*taskPlan)
			scope := inner(true, all)
			if p.oneIn(3) {
				step.kind, scope.group = stepMap, nil
			}
			for range 1 + p.IntN(3) {
				u := p.drawTask(scope, step.kind == stepGroup)
				step.tasks, *all = append(step.tasks, u), append(*all, u)
			}
			step.limit = p.IntN(3)
			p.place(*all)
			t.steps = append(t.steps, p.await(t, step, *all...))
		}
	}
	for _, i := range p.Perm(len(owed)) {
		get(owed[i])
	}
}

func (g *graphPlan) String() string {
	var b strings.Builder
	for i, ln := range g.lines {
		fmt.Fprintf(&b, "line %d in %d: %+v, a token each %v, burst %d\n", i, ln.outer, ln.limits, ln.interval, ln.burst)
	}
	for _, caller := range g.callers {
		b.WriteString("caller\n")
		caller.describe(&b, "  ", nil)
	}
	return b.String()
}

func (t *taskPlan) describe(b *strings.Builder, indent string, futures []int) {
	for _, s := range t.steps {
		switch s.kind {
		case stepWork:
			fmt.Fprintf(b, "%swork %v\n", indent, s.length)
		case stepGet:
			fmt.Fprintf(b, "%sget %d, context %d out\n", indent, futures[s.future], s.outer)
		case stepGroup, stepMap:
			fmt.Fprintf(b, "%sbatch (Map %t), MaxInFlight %d, context %d out\n", indent, s.kind == stepMap, s.limit, s.outer)
		}
		for _, u := range s.tasks {
			verb := map[stepKind]string{stepSubmit: "submit", stepGo: "add to own group"}[s.kind]
			fmt.Fprintf(b, "%s%s %d on %d, priority %d, fails %d, detached %t", indent, verb, u.id, u.line, u.priority, u.failures, u.detached)
			for _, dep := range u.deps {
				fmt.Fprintf(b, ", after %d", futures[dep])
			}
			b.WriteString("\n")
			u.describe(b, indent+"    ", slices.Clip(futures))
		}
		if s.kind == stepSubmit {
			futures = append(futures, s.tasks[0].id)
		}
	}
}
