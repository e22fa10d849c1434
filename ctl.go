package executor

import (
	"fmt"

	"github.com/executor/executor/internal/ctl"
)

// A pool's life is one atomic 32-bit word, ctl:
//
//	 31     29 28                            0
//	+---------+-------------------------------+
//	|  state  |         worker count          |
//	+---------+-------------------------------+
//
// The state only moves forward:
//
//	Running        -> Shutdown    Shutdown, Close, Stop
//	Running        -> Stop        ShutdownNow
//	Shutdown       -> Stop        ShutdownNow, or Stop once its context ends
//	Shutdown, Stop -> Tidying     no worker, task or callback is left
//	Tidying        -> Terminated  the Terminated hooks have returned
//
// The count is of workers that may still take a task. It rises before a
// worker's goroutine starts, and falls when the worker decides to leave, before
// its WorkerExit hooks. Neither the state nor the count is kept anywhere else:
// admission, a worker's exit and termination each decide on one reading of the
// word. The bit arithmetic is in internal/ctl, where forkjoin shares it.

// MaxWorkers is the largest number of workers that a pool can have.
const MaxWorkers = 1<<29 - 1

// State is a stage of a pool's life. A pool's state never decreases.
type State int

const (
	// StateRunning accepts tasks and runs them.
	StateRunning = State(ctl.Running)
	// StateShutdown refuses new tasks, and finishes those it has accepted.
	StateShutdown = State(ctl.Shutdown)
	// StateStop has dropped its queue and cancelled its running tasks, and waits for them to return.
	StateStop = State(ctl.Stop)
	// StateTidying has no task or worker left, and runs the Terminated hooks.
	StateTidying = State(ctl.Tidying)
	// StateTerminated is final: nothing of the pool runs any more.
	StateTerminated = State(ctl.Terminated)
)

// String returns the state's name without its prefix, such as "Running".
func (s State) String() string {
	return enumName("State", int(s), "Running", "Shutdown", "Stop", "Tidying", "Terminated")
}

func enumName(kind string, v int, names ...string) string {
	if v < 0 || v >= len(names) {
		return fmt.Sprintf("%s(%d)", kind, v)
	}
	return names[v]
}
