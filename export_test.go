package executor

import "time"

// SetWallClock replaces the wall clock of a pool that has no task yet.
func SetWallClock(s *ScheduledPool, wall func() time.Time) { s.queue.wall = wall }
