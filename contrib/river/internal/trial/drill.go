package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

const drillJobs = 10_000

// drill has two processes dispatch and pull, and a third only pull. While jobs
// arrive, the third gets SIGKILL, the second SIGTERM, and the database crashes.
func drill(ctx context.Context, db *pgxpool.Pool) error {
	restart := os.Getenv("DATABASE_RESTART")
	if restart == "" {
		return errors.New("DATABASE_RESTART is not set; run this under .ci/postgres")
	}
	f, err := startFleet(ctx, db, drilled, 3)
	if err != nil {
		return err
	}
	survivor, leaver, puller := f.procs[0], f.procs[1], f.procs[2]
	const half = drillJobs / 2
	began := time.Now()
	for _, step := range []struct {
		after int // jobs accepted
		what  string
		do    func() error
	}{
		{0, "start dispatching", func() error { return errors.Join(f.feed(survivor, 0, half), f.feed(leaver, half, drillJobs)) }},
		{2000, "SIGKILL the process that only pulls", puller.cmd.Process.Kill},
		{4000, "SIGTERM a process that dispatches", leaver.terminate},
		{4000, "give the survivor what that one had not accepted", func() error { return f.feed(survivor, half, drillJobs) }},
		{7000, "crash and restart PostgreSQL", func() error { defer db.Reset(); return exec.CommandContext(ctx, restart).Run() }},
		{drillJobs, "wait for River's rescuer", func() error { return awaitDrained(ctx, db) }},
		{drillJobs, "stop the survivor", survivor.terminate},
	} {
		err := f.awaitJobs(ctx, accepted, step.after)
		if err == nil {
			fmt.Printf("%5.1fs  %s\n", time.Since(began).Seconds(), step.what)
			err = step.do()
		}
		if err != nil {
			return fmt.Errorf("%s: %w", step.what, err)
		}
	}
	<-puller.exited

	var missing, repeated int
	for id := range drillJobs {
		if runs := f.count(ranLocally, id) + f.count(ranPulled, id); runs == 0 {
			missing++
		} else if runs > 1 {
			repeated++
		}
	}
	var rescued, snoozed int
	if err := db.QueryRow(ctx, `SELECT count(*) FILTER (WHERE errors::text LIKE '%rescued%'),
		count(*) FILTER (WHERE metadata ? 'snoozes') FROM river_job`).Scan(&rescued, &snoozed); err != nil {
		return err
	}
	jobsWith := func(word string) int { return len(f.events[word]) } // every process has exited
	fmt.Printf("\ndispatched %d, missing %d, ran more than once %d\n", jobsWith(accepted), missing, repeated)
	fmt.Printf("ran locally %d, pulled from River %d\n", jobsWith(ranLocally), jobsWith(ranPulled))
	fmt.Printf("failed locally %d, dropped at the stop %d, insert failed and was retried %d, snoozed %d, rescued %d\n",
		jobsWith(failedLocal), jobsWith(dropped), jobsWith(insertFailed), snoozed, rescued)
	switch {
	case missing > 0:
		return fmt.Errorf("%d jobs are missing", missing)
	case rescued == 0 || jobsWith(dropped) == 0 || jobsWith(insertFailed) == 0:
		return errors.New("one of the three faults hit no job, so the drill shows too little; run it again")
	}
	return nil
}
