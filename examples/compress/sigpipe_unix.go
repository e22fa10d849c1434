//go:build unix

package main

import (
	"os/signal"
	"syscall"
)

// By default, a write to a closed standard output kills the program with no message.
func init() { signal.Ignore(syscall.SIGPIPE) }
