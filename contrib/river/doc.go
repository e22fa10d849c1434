// Package executorriver takes an executor past one machine, on River
// (github.com/riverqueue/river), the job queue on PostgreSQL. River does all the
// storing, fetching and retrying.
//
// [Middleware] pulls: it runs River's jobs on an [executor.Executor], beside the
// service's own tasks. A [Dispatcher] pushes: it runs a job on the executor if
// there is room, and inserts it into River otherwise.
//
// A job runs at least once from its insert on. Nothing is promised for a job that
// was only local when its process was killed.
//
// Stop River first, then the pool, and close the database last. The time that a
// pulled job spends in the pool's queue counts toward River's RescueStuckJobsAfter.
package executorriver
