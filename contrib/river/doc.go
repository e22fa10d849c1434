// Package executorriver connects a pool to River (github.com/riverqueue/river), a
// job queue on PostgreSQL, so that work can outlive a process and move to other
// machines. River does all the storing, fetching and retrying.
//
// There are two parts, and each works without the other:
//
//   - [Middleware] runs the jobs that River fetches on an [executor.Executor], where
//     they share its limits with the service's own tasks.
//   - A [Dispatcher] runs a new job on the executor if there is room, and inserts it
//     into River if there is not.
//
// Once a job has been inserted it runs at least once, within River's MaxAttempts.
// It may run twice, so make it safe to repeat. A job that a Dispatcher kept locally
// is lost if the process is killed.
//
// To stop, stop River first, then the pool, and close the database last. Do not
// wait with the context of the signal that asked for the stop: it has already ended.
//
// The time that a fetched job spends in the pool's queue counts toward River's
// RescueStuckJobsAfter, after which River runs the job again.
//
// The directory example/postgres has a whole program, and docs/river.md in the
// repository is the manual.
package executorriver
