package inspect

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"reflect"
	"regexp"
	"runtime/pprof"
	"slices"
	"strings"

	"github.com/executor/executor"
)

// frame is one call in a stack.
type frame struct {
	Function string `json:"function"`
	Location string `json:"location"` // file:line
}

// stack is where one or more goroutines are.
type stack struct {
	frames []frame // the innermost is first
	tasks  int     // how many tasks it is inside: more than one on a lent worker or under CallerRuns
}

// goroutine is an entry of the goroutine profile: the goroutines that have one stack and one set of labels.
type goroutine struct {
	*stack
	label  string // the value of taskLabel, if it has one
	ofPool bool   // it has poolLabel
}

// maxFrames is the runtime's default limit on a stack in a profile. It leaves out the outermost frames of a deeper one.
const maxFrames = 128

// readGoroutines returns the goroutines that are inside a task. It uses the
// goroutine profile because that has the labels, and is taken while the program
// runs, whereas runtime.Stack stops the world for as long as it writes.
func (in *Inspector) readGoroutines() []goroutine {
	in.profiling.Lock()
	defer in.profiling.Unlock()
	r, w := io.Pipe()
	defer r.Close()
	go func() {
		buffered := bufio.NewWriter(w)
		w.CloseWithError(errors.Join(pprof.Lookup("goroutine").WriteTo(buffered, 1), buffered.Flush()))
	}()
	return parseProfile(r)
}

// parseProfile reads the text form of a goroutine profile, in which an entry is:
//
//	2 @ 0x48a 0x4b2 0x491
//	# labels: {"executor.inspect":"7", "executor.pool":"images"}
//	#	0x4b1	main.resize+0x51	/src/main.go:31
//	(an empty line)
func parseProfile(r io.Reader) (inTasks []goroutine) {
	var (
		// A quotation mark inside a key or a value is escaped, so no label's text can pass for one of these.
		findTask = regexp.MustCompile(`[{ ]"` + regexp.QuoteMeta(taskLabel) + `":"(\d+)"`)
		findPool = regexp.MustCompile(`[{ ]"` + regexp.QuoteMeta(poolLabel) + `":`)

		known     = map[string]*stack{} // by their addresses, so that equal stacks are parsed and kept once
		addresses string
		g         goroutine
		isNew     bool
	)
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, executor.Unbounded)
	for lines.Scan() {
		switch line := lines.Bytes(); {
		case bytes.HasPrefix(line, []byte("#\t")):
			if isNew {
				g.frames = append(g.frames, parseFrame(string(line)))
			}
		case bytes.HasPrefix(line, []byte("# labels:")):
			if m := findTask.FindSubmatch(line); m != nil {
				g.label = string(m[1])
			}
			g.ofPool = findPool.Match(line)
		case len(line) > 0:
			_, addresses, _ = strings.Cut(string(line), "@")
			g = goroutine{stack: known[addresses]}
			if isNew = g.stack == nil; isNew {
				g.stack = new(stack)
			}
		default:
			if isNew {
				if g.tasks = countTasks(g.frames); strings.Count(addresses, " ") >= maxFrames {
					g.tasks = max(g.tasks, 1)
				}
				known[addresses] = g.stack
			}
			if g.tasks > 0 {
				inTasks = append(inTasks, g)
			}
		}
	}
	return inTasks
}

func parseFrame(line string) frame {
	fields := strings.FieldsFunc(line, func(c rune) bool { return c == '\t' })
	if len(fields) < 4 {
		return frame{Function: fields[len(fields)-1]} // only an address is known
	}
	function, _, _ := strings.Cut(fields[2], "+0x")
	return frame{Function: function, Location: fields[3]}
}

// countTasks counts the places where the pool calls user code, which is any code but what the pool itself waits in.
func countTasks(frames []frame) (n int) {
	for i := 1; i < len(frames); i++ {
		caller, callee := frames[i], frames[i-1]
		if caller.inPool() && !callee.inPool() &&
			!callee.startsWith("runtime", "internal/", "context.", "time.", "sync.(*Mutex)", "sync.(*Cond)", "sync.(*Pool)") {
			n++
		}
	}
	return n
}

// inPool reports whether f is in package executor or in one of its internal packages.
func (f frame) inPool() bool {
	rest, ok := strings.CutPrefix(f.Function, reflect.TypeFor[executor.Task]().PkgPath())
	return ok && (strings.HasPrefix(rest, ".") || strings.HasPrefix(rest, "/internal/"))
}

func (f frame) startsWith(prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(f.Function, prefix) })
}
