package executor

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/executor/executor/internal/guard"
)

// The default error handler logs each failure. Drops come by the thousand, so it
// logs the first for each reason, and counts those that follow within burstGap.

const burstGap = time.Second

// dropReasons are the reasons that are counted apart. All but the last are ordinary stops.
var dropReasons = [...]error{ErrShutdown, context.Canceled, context.DeadlineExceeded, ErrFull}

// dropLog holds the counts that have not been logged yet. It is guarded by takeMu.
type dropLog struct {
	pool   *Pool // immutable
	bursts [len(dropReasons) + 1]burst
	alarm  alarm
}

// burst is a run of drops for one reason.
type burst struct {
	loggedAt time.Duration
	logged   int
	pending  int
	latest   error // of the pending ones
}

func (p *Pool) logResult(t Task, r result) {
	switch {
	case r.quiet:
	case r.interrupted || r.outcome == canceled || r.outcome == discarded:
		p.dropLog.add(t, r.err)
	default:
		p.logError(t, r.err)
	}
}

func (p *Pool) logError(t Task, err error) {
	guard.Catch(func() { // the error's methods and the logger are user code too, and there is nobody left to tell
		attrs := []slog.Attr{slog.String("pool", p.name), slog.String("task", t.Name()), slog.Any("error", err)}
		if pe, ok := errors.AsType[*PanicError](err); ok {
			attrs = append(attrs, slog.String("stack", string(pe.Stack)))
		}
		slog.Default().LogAttrs(t.Context(), slog.LevelError, "executor: task failed", attrs...)
	})
}

// logDrops logs count drops, of which err is one. t is the zero Task unless count is 1.
func (p *Pool) logDrops(t Task, reason int, err error, count int) {
	level := slog.LevelWarn
	if reason >= len(dropReasons)-1 {
		level = slog.LevelError
	}
	guard.Catch(func() {
		slog.Default().LogAttrs(t.Context(), level, "executor: tasks dropped or stopped",
			slog.String("pool", p.name), slog.String("task", t.Name()), slog.Any("error", err), slog.Int("count", count))
	})
}

// add logs or counts a drop. It takes the lock itself.
func (l *dropLog) add(t Task, err error) {
	reason := 0
	guard.Catch(func() {
		for reason < len(dropReasons) && !errors.Is(err, dropReasons[reason]) {
			reason++
		}
	})
	p := l.pool
	p.lockTake()
	b, now := &l.bursts[reason], p.now()
	first := b.pending == 0 && (b.logged == 0 || now-b.loggedAt >= burstGap)
	if first {
		*b = burst{loggedAt: now, logged: 1}
	} else {
		b.pending, b.latest = b.pending+1, err
		if l.alarm.index == 0 {
			l.alarm.handler = l
			p.alarms.setLocked(&l.alarm, b.loggedAt+burstGap)
		}
	}
	p.unlock()
	if first {
		p.logDrops(t, reason, err, 1)
	}
}

func (l *dropLog) ringLocked() { l.flushLaterLocked() }

// burstEndedLocked is told that no task is being dropped any more. If many more
// have been counted than logged, it does not wait for the alarm.
func (l *dropLog) burstEndedLocked() {
	if l.alarm.index == 0 {
		return
	}
	for _, b := range l.bursts {
		if b.pending > 0 && b.pending >= 9*b.logged {
			l.flushLaterLocked()
			return
		}
	}
}

func (l *dropLog) flushLaterLocked() {
	p := l.pool
	p.alarms.stopLocked(&l.alarm)
	p.life.holds++
	p.choresLocked().addCallback(func(*chores) {
		defer p.life.dropHold()
		l.flush()
	})
}

// flush logs the counts. It takes the lock itself.
func (l *dropLog) flush() {
	p := l.pool
	p.lockTake()
	bursts := l.bursts
	for i, b := range bursts {
		if b.pending > 0 {
			l.bursts[i] = burst{loggedAt: p.now(), logged: b.logged + b.pending}
		}
	}
	p.unlock()
	for reason, b := range bursts {
		if b.pending > 0 {
			p.logDrops(Task{}, reason, b.latest, b.pending)
		}
	}
}
