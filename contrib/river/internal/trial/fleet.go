package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/executor/executor/contrib/river/internal/scratch"
)

// fleet is a set of worker processes, and the sum of their reports.
type fleet struct {
	procs []*process // immutable once startFleet returns

	mu      sync.Mutex
	changed *sync.Cond
	events  map[string]map[int]int // for each word, how often each ID came with it; guarded by mu
}

type process struct {
	cmd    *exec.Cmd
	input  io.Writer
	exited chan struct{} // closed once all its reports are counted
	err    error         // set before exited is closed
}

// startFleet starts n workers, and waits until they are ready. The end of ctx kills them.
func startFleet(ctx context.Context, db *pgxpool.Pool, r role, n int) (*fleet, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	f := &fleet{events: map[string]map[int]int{}}
	f.changed = sync.NewCond(&f.mu)
	for range n {
		p := &process{cmd: exec.CommandContext(ctx, self, "worker", scratch.Schema(db), string(r)), exited: make(chan struct{})}
		p.cmd.Stderr = os.Stderr
		if p.input, err = p.cmd.StdinPipe(); err != nil {
			return nil, err
		}
		output, err := p.cmd.StdoutPipe()
		if err != nil {
			return nil, err
		}
		if err := p.cmd.Start(); err != nil {
			return nil, err
		}
		f.procs = append(f.procs, p)
		go func() {
			defer close(p.exited)
			p.err = errors.Join(f.tally(output), p.cmd.Wait())
		}()
	}
	return f, f.await(ctx, func() bool { return f.events[ready][0] == n })
}

func (f *fleet) tally(output io.Reader) error {
	lines := bufio.NewScanner(output)
	for lines.Scan() {
		var word string
		var id int
		if _, err := fmt.Sscan(lines.Text(), &word, &id); err != nil {
			return fmt.Errorf("report %q: %w", lines.Text(), err)
		}
		f.mu.Lock()
		if f.events[word] == nil {
			f.events[word] = map[int]int{}
		}
		f.events[word][id]++
		f.changed.Broadcast()
		f.mu.Unlock()
	}
	return lines.Err()
}

// await waits until reached, which it calls under mu, reports true.
func (f *fleet) await(ctx context.Context, reached func() bool) error {
	defer context.AfterFunc(ctx, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.changed.Broadcast()
	})()
	f.mu.Lock()
	defer f.mu.Unlock()
	for ctx.Err() == nil && !reached() {
		f.changed.Wait()
	}
	return ctx.Err()
}

// awaitJobs waits until n different jobs have been reported with word.
func (f *fleet) awaitJobs(ctx context.Context, word string, n int) error {
	return f.await(ctx, func() bool { return len(f.events[word]) >= n })
}

// count returns how often a job has been reported with word.
func (f *fleet) count(word string, id int) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.events[word][id]
}

// feed gives p those jobs in [from, to) that no process has accepted. They fit in the pipe.
func (f *fleet) feed(p *process, from, to int) error {
	var ids bytes.Buffer
	for id := from; id < to; id++ {
		if f.count(accepted, id) == 0 {
			fmt.Fprintln(&ids, id)
		}
	}
	_, err := ids.WriteTo(p.input)
	return err
}

// terminate sends SIGTERM, and waits for a clean exit.
func (p *process) terminate() error {
	err := p.cmd.Process.Signal(syscall.SIGTERM)
	<-p.exited
	return errors.Join(err, p.err)
}
