/*
 * The protocol of Pool and ScheduledPool, for spin. Run it with ./check.
 *
 * Names are those of the Go code, less the suffix Locked.
 * A section under both locks is one atomic step
 * that waits for takeMu, and a section under putMu alone is one that does not. Tasks
 * and submitters are counted, not named. Any parked worker may be the top of the
 * stack, which covers the real order.
 *
 * Left out: Pause, lines, lending, series, a lower max, WithGrowFirst, inboxes,
 * and every policy but Block. Contexts and workers in callbacks are in watch.pml.
 *
 * A lost wake-up is often made good by the next event, so Observer looks at
 * every state from which only a new event could move the pool on: a submit, a
 * task's end, a keep-alive, a tick. A pool that fails to terminate, or leaves a
 * goroutine behind, is an invalid end state.
 *
 * The verifier is slow to compile, so it takes its parameters from the
 * environment: SCHEDULED (0 or 1), MAX (1 to 3 workers), TASKS (each with a
 * submitter of its own), and FAULT, which is 0 or plants one of these:
 */
#define NO_REREAD        1 /* offerFast trusts its first reading of ctl */
#define STALE_FLOOR      2 /* it reads ctl again, but not the core size */
#define NO_SUMMON        3 /* a worker that takes a task wakes no other */
#define NO_REPLACEMENT   4 /* grow starts no workers */
#define FAST_TAKE_STAYS  5 /* workers keep to their fast path while a submitter is blocked */
#define SIGNAL_IGNORED   6 /* a worker whose keep-alive has ended does not look whether it was woken too */
#define NO_UNBLOCK       7 /* shutdown leaves blocked submitters alone */
#define NO_WIND_DOWN     8 /* shutdown leaves parked workers alone */
#define TIDY_TWICE       9 /* Tidying may be entered again */
#define NO_HAND_OVER    10 /* a leader that leaves wakes no successor */
#define NO_NEW_HEAD     11 /* an earlier head does not wake the leader */

#define Running    0
#define Shutdown   1
#define Stop       2
#define Tidying    3
#define Terminated 4

hidden byte SCHEDULED, MAX, TASKS, FAULT;

byte state, workers; /* ctl */
byte core, capacity;
bit  coreTimeout;
bit  takeMu;         /* held by a worker on its way from the fast path to search */
bit  fastTake;
byte permits, searching, busy, holds;
byte pending;        /* accepted and not finished */
byte dropping;       /* of those, dropped and not yet concluded */
byte fifo, heap[3];  /* queued tasks; the heap by due time */
byte now, leader, wakeAt;
byte tidied;

byte alive, claimed, idle, signalled; /* sets of workers, as leader is of at most one */
byte keptForPending;                  /* likewise */
byte arriving, atPut, blocked;        /* submitters: yet to come, between the two readings, waiting for room */
byte firstFloor;                      /* for STALE_FLOOR */

byte chosen;         /* scratch: zero between steps */

#define floor   (core > 0 -> core : 1)
#define runningAtCore (state == Running && workers >= floor)
#define heaped  (heap[0] + heap[1] + heap[2])
#define queued  (fifo + heaped)
#define head    (heap[0] -> 0 : (heap[1] -> 1 : 2))
#define ripe    (fifo > 0 || heaped > 0 && head <= now)
#define free    (workers - busy)
#define room    (capacity - queued + (SCHEDULED -> 0 : free))
#define demand  (SCHEDULED && queued > 1 -> 1 : queued)
#define mayOffer (room > 0 || !SCHEDULED && workers < MAX)
#define count(set) ((set & 1) + (set >> 1 & 1) + (set >> 2 & 1))

inline choose(set) {
	if
	:: set & 1 -> chosen = 1
	:: set & 2 -> chosen = 2
	:: set & 4 -> chosen = 4
	fi
}

/* The index is taken first, because spin evaluates it again to undo the step. */
inline takeHead() { chosen = head; heap[chosen]--; chosen = 0 }

inline wakeWorker(set) { searching = searching + count(set); signalled = signalled | set; idle = idle & ~set }
inline claim(w)        { claimed = claimed | w; busy++ }
inline finish(w)       { claimed = claimed & ~w; busy--; pending-- }

/* newWorker leaves the worker in chosen. */
inline newWorker() {
	assert(state < Stop && workers < MAX);
	workers++;
	if
	:: workers == core + 1 && !coreTimeout -> wakeWorker(idle)
	:: else
	fi;
	chosen = ~alive & (alive + 1);
	alive = alive | chosen
}

/* offer is steps 1 to 3 of admission, given mayOffer. */
inline offer() {
	pending++;
	if
	:: SCHEDULED ->
		if
		:: workers < core -> newWorker()
		:: else
		fi;
		if
		:: now == 0 -> heap[0]++
		:: now <= 1 -> heap[1]++
		:: heap[2]++
		fi
	:: !SCHEDULED && (workers < core || room <= 0) -> newWorker(); claim(chosen)
	:: else -> fifo++
	fi;
	chosen = 0
}

inline settle() {
	do
	:: blocked && mayOffer && state == Running -> blocked--; offer()
	:: else -> break
	od
}

/* unlock is release under both locks, which reconciles. took says that the caller is a worker that has just taken a task. */
inline unlock(took) {
	settle();
	do /* grow */
	:: FAULT != NO_REPLACEMENT && demand > free && workers < MAX && (workers < floor || capacity == 0 || room < 0) -> newWorker()
	:: else -> break
	od;
	if /* workerSet.reconcile */
	:: queued > 0 && searching == 0 && idle && !(FAULT == NO_SUMMON && took) ->
		if
		:: fifo > 0 || !leader && FAULT != NO_HAND_OVER || !leader && !took -> choose(idle); wakeWorker(chosen)
		:: fifo == 0 && leader && head < wakeAt && FAULT != NO_NEW_HEAD -> assert(idle & leader); wakeWorker(leader)
		:: else
		fi
	:: else
	fi;
	if
	:: keptForPending && searching == 0 && dropping == 0 && demand < free -> choose(keptForPending); assert(idle & chosen); wakeWorker(chosen)
	:: else
	fi;
	fastTake = !SCHEDULED && (blocked == 0 || FAULT == FAST_TAKE_STAYS); /* renewFastPaths */
	permits = (SCHEDULED || room < 0 -> 0 : room);
	if /* windDown */
	:: queued == 0 && state != Running ->
		if
		:: FAULT != NO_WIND_DOWN -> wakeWorker(idle)
		:: else
		fi;
		if
		:: pending + holds + workers == 0 && (state < Tidying || FAULT == TIDY_TWICE) ->
			state = Tidying; tidied++; assert(tidied == 1)
		:: else
		fi
	:: else
	fi;
	chosen = 0
}

proctype Submitters() {
end:
	do
	:: atomic { /* offerFast's first reading of ctl */
		arriving && !SCHEDULED && runningAtCore -> arriving--; atPut++;
		firstFloor = (FAULT == STALE_FLOOR -> floor : 0)
	}
	:: atomic { /* the rest of it, under putMu */
		atPut -> atPut--;
		if
		:: permits > 0 && (FAULT == NO_REREAD || (FAULT == STALE_FLOOR -> state == Running && workers >= firstFloor : runningAtCore)) ->
			assert(room > 0);
			permits--; pending++; fifo++;
			if
			:: searching == 0 && idle -> choose(idle); wakeWorker(chosen); chosen = 0
			:: else
			fi
		:: else -> arriving++
		fi
	}
	:: atomic { /* admit, where a task with options may come straight away */
		arriving && !takeMu -> arriving--;
		if
		:: state != Running
		:: state == Running && mayOffer -> offer()
		:: else -> blocked++
		fi;
		unlock(0)
	}
	:: atomic { blocked && !takeMu -> blocked--; unlock(0) } /* a blocked one's context ends */
	od
}

proctype Worker(byte me) {
	bit timed, expired;
end:
	atomic { alive & me -> if :: claimed & me -> goto serve :: else fi };
	atomic { !takeMu -> goto search };
serve:
	atomic { /* the task returns; nextAndUnlock, whose fast path may miss a task */
		!takeMu -> assert(state < Tidying); finish(me);
		if
		:: fastTake && fifo > 0 -> fifo--; claim(me); goto serve
		:: takeMu = 1
		fi
	}
	atomic { /* searchAndUnlock */
		takeMu = 0;
search:
		settle();
		if
		:: state != Running && queued == 0 -> goto retire
		:: ripe ->
			if
			:: fifo > 0 -> fifo--
			:: else -> takeHead()
			fi;
			claim(me); expired = 0
		:: else -> /* keepAliveLeft, which may be zero from the start */
			if
			:: workers <= core && !coreTimeout
			:: else ->
				if
				:: demand >= free -> expired = 1; keptForPending = keptForPending | me
				:: demand < free -> goto retire
				:: !expired -> timed = 1
				fi
			fi;
			if /* parking */
			:: !leader && heaped > 0 -> leader = me; wakeAt = head
			:: else
			fi;
			idle = idle | me
		fi;
		unlock((claimed & me));
		if
		:: claimed & me -> goto serve
		:: else
		fi
	}
	if /* park */
	:: atomic { signalled & me -> timed = 0 }
	:: atomic { timed -> timed = 0; expired = 1 }
	:: atomic { leader == me && now >= wakeAt -> timed = 0; if :: expired = 1 :: skip fi }
	fi;
	atomic { /* a signal that comes too late is collected, which is as if it had come in time */
		!takeMu;
		if
		:: idle & me -> idle = idle & ~me
		:: else -> signalled = signalled & ~me; searching = searching - !(FAULT == SIGNAL_IGNORED && expired)
		fi;
		keptForPending = keptForPending & ~me;
		if /* unparked */
		:: leader == me -> leader = 0; wakeAt = 0
		:: else
		fi;
		goto search;
retire:
		workers--; alive = alive & ~me; holds++; expired = 0;
		unlock(0);
		goto end
	}
}

/* Callbacks stands for the goroutines that run WorkerExit, Dropped and Terminated, and then report back. */
proctype Callbacks() {
end:
	do
	:: atomic {
		!takeMu && holds + dropping > 0;
		if
		:: holds > 0 -> holds--
		:: dropping > 0 -> dropping--; pending--
		fi;
		unlock(0)
	}
	:: atomic { state == Tidying -> state = Terminated }
	od
}

proctype Clock() { now = 1; now = 2 }

#define atRest          (alive == (claimed | idle) && searching == 0 && !(leader & idle && now >= wakeAt))
#define noLostWakeUp    (idle == 0 || !ripe && (state == Running || queued > 0))
#define noStrandedTask  (ripe -> workers >= floor : heaped == 0 || workers > 0)
#define noNeedlessBlock (blocked == 0 || state == Running && !mayOffer)

proctype Observer() {
end:
	atomic {
		atRest && !(noLostWakeUp && noStrandedTask && noNeedlessBlock);
		bit lostWakeUp = !noLostWakeUp, strandedTask = !noStrandedTask, needlessBlock = !noNeedlessBlock;
		assert(!lostWakeUp); assert(!strandedTask); assert(!needlessBlock)
	}
}

/* Meddler raises core or cancels a task, or does neither. */
proctype Meddler() {
	atomic {
		!takeMu;
		if
		:: core < MAX -> core = MAX
		:: fifo > 0 -> fifo--; dropping++
		:: heaped > 0 -> takeHead(); dropping++
		:: heaped > 1 && blocked == 0 -> takeHead(); dropping++; goto done /* removalMatters is false */
		:: goto done
		fi;
		unlock(0)
	}
done:
	skip
}

init {
	atomic {
		c_code {
			SCHEDULED = atoi(getenv("SCHEDULED")); MAX = atoi(getenv("MAX"));
			TASKS = atoi(getenv("TASKS")); FAULT = atoi(getenv("FAULT"));
		};
		if
		:: SCHEDULED -> core = MAX
		:: else -> do :: core < MAX -> core++ :: break od
		fi;
		if
		:: !SCHEDULED -> capacity = 0
		:: capacity = 1
		:: capacity = 2
		fi;
		if
		:: core > 0 -> coreTimeout = 1
		:: skip
		fi;
		for (chosen: 0 .. MAX - 1) { run Worker(1 << chosen) }
		run Callbacks();
		run Meddler();
		if
		:: SCHEDULED -> run Clock()
		:: else
		fi;
		run Submitters();
		run Observer();
		arriving = TASKS; chosen = 0
	}
	do /* Shutdown, ShutdownNow, or the one and then the other */
	:: atomic {
		state < Stop && !takeMu;
		if
		:: state == Running -> state = Shutdown
		:: state == Running && SCHEDULED -> /* it drops what is not due */
			state = Shutdown;
			if :: now < 1 -> dropping = dropping + heap[1]; heap[1] = 0 :: else fi;
			if :: now < 2 -> dropping = dropping + heap[2]; heap[2] = 0 :: else fi
		:: state = Stop; dropping = dropping + queued; fifo = 0; heap[0] = 0; heap[1] = 0; heap[2] = 0
		fi;
		blocked = (FAULT == NO_UNBLOCK -> blocked : 0);
		unlock(0)
	}
	:: state != Running -> break
	od;
	state == Terminated;
	timeout -> assert(pending + alive + searching + signalled == 0)
}
