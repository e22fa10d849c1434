//go:build !linux

package main

func yieldThread() {}
