// Package pipeline connects stages that stream, batch and fail well, and runs
// their work on an [executor.Executor].
//
// A pipeline starts with a [Source]. The stages [Map], [MapUnordered] and [Chunk]
// each turn one Source into another, and a range loop over the last one drives
// them all. Nothing starts until the loop does, and each loop is a run of its own.
//
// # Flow
//
// A stage reads its input on a goroutine of its own, so it yields a result as
// soon as that is ready, however long the input stays quiet. It holds a bounded
// number of items and stops reading when it is full, so a slow loop slows the
// source. It holds no worker while it waits, so all stages can share a pool of
// one worker. They can do so inside one of that pool's tasks too, if the loop is
// given the context of the task in which it runs.
//
// # Errors
//
// An error from the source or from a task is yielded in its place and passes
// later stages untouched. The loop may go on past it. These errors end a stage,
// and are the last that it yields:
//
//   - a bad argument, as [executor.ErrInvalid];
//   - the executor's refusal of a task, such as [executor.ErrShutdown];
//   - a panic in the source, as an [*executor.PanicError], or its call of
//     runtime.Goexit, as [executor.ErrGoexit]. Both are also logged to slog.Default,
//     since the loop may end before it comes to them;
//   - the context's error, which is yielded once, straight after the results that
//     are ready. It stands for the errors of all the tasks that it cancels.
//
// However the loop ends, by a break or a panic too, it cancels every stage and
// waits for the source and for every task. The items still in the stages are lost.
// To finish those first, end the source instead.
//
// # Cost
//
// An item costs a task with a future in each Map, and a stage costs a goroutine.
// Inside a task, each item in flight costs a goroutine as well. If the work for
// one item takes less than a few microseconds, put a Chunk before the Map. If the
// input never waits and cannot fail, [executor.Map] does the job for less.
package pipeline
