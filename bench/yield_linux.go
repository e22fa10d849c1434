package main

import "syscall"

// yieldThread lets another thread have this core. Linux often wakes a thread on the core of its waker,
// where it would wait milliseconds for a spinning one to use up its time slice.
func yieldThread() { _, _, _ = syscall.RawSyscall(syscall.SYS_SCHED_YIELD, 0, 0, 0) }
