/*
 * The protocol of Pool and ScheduledPool, for spin. Run it with ./check.
 *
 * Names are those of the Go code. A section under both locks is one atomic step
 * that waits for mu, and a section under put alone is one that does not. Tasks
 * and submitters are counted, not named. Any parked worker may be the top of the
 * stack, which covers the real order.
 *
 * Left out: Pause, lines, lending, series, watches, a lower max, WithGrowFirst,
 * and every policy but Block.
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
#define NO_REPLACEMENT   4 /* settle starts no workers */
#define EXPRESS_STAYS_ON 5 /* workers keep to their fast path while a submitter is blocked */
#define SIGNAL_IGNORED   6 /* a worker whose timer fires does not look whether it was woken too */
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
bit  mu;             /* held by a worker on its way from the fast path to search */
bit  express, outstaying;
byte credit, searching, busy, holds;
byte pending;        /* accepted and not finished */
byte doomed;         /* of those, dropped and not yet concluded */
byte fifo, heap[3];  /* queued tasks; the heap by due time */
byte now, leader, wakeAt;
byte tidied;

byte alive, claimed, idle, signalled; /* sets of workers, as leader and yielder are of at most one */
byte yielder;
byte arriving, atPut, blocked;        /* submitters: yet to come, between the two readings, in noRoom */
byte firstFloor;                      /* for STALE_FLOOR */

byte chosen;         /* scratch: zero between steps */

#define floor   (core > 0 -> core : 1)
#define staffed (state == Running && workers >= floor)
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

inline wake(set)       { signalled = signalled | set; idle = idle & ~set }
inline wakeWorker(set) { searching = searching + count(set); wake(set) }
inline claim(w)        { claimed = claimed | w; busy++ }
inline finish(w)       { claimed = claimed & ~w; busy--; pending-- }

/* newWorker leaves the worker in chosen. */
inline newWorker() {
	assert(state < Stop && workers < MAX);
	workers++;
	if
	:: workers > core && !coreTimeout -> wakeWorker(idle)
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
	:: else ->
		if
		:: yielder && queued == 0 -> claim(yielder); yielder = 0 /* handOver */
		:: !yielder && idle && queued == 0 -> choose(idle); claim(chosen); wake(chosen)
		:: fifo++
		fi
	fi;
	chosen = 0
}

inline admitWaiting() {
	do
	:: blocked && mayOffer && state == Running -> blocked--; offer()
	:: else -> break
	od
}

/* unlock is settle. took says that the caller is a worker that has just taken a task. */
inline unlock(took) {
	admitWaiting();
	do /* addWorkers */
	:: FAULT != NO_REPLACEMENT && demand > free && workers < MAX && (workers < floor || capacity == 0 || room < 0) -> newWorker()
	:: else -> break
	od;
	if /* summon */
	:: queued > 0 && searching == 0 && idle && !(FAULT == NO_SUMMON && took) ->
		if
		:: fifo > 0 || !leader && FAULT != NO_HAND_OVER || !leader && !took -> choose(idle); wakeWorker(chosen)
		:: fifo == 0 && leader && head < wakeAt && FAULT != NO_NEW_HEAD -> assert(idle & leader); wakeWorker(leader)
		:: else
		fi
	:: else
	fi;
	if
	:: outstaying && demand < free -> outstaying = 0; wakeWorker(idle)
	:: else
	fi;
	express = (blocked == 0 || FAULT == EXPRESS_STAYS_ON);
	credit = (SCHEDULED || room < 0 -> 0 : room);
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
		arriving && !SCHEDULED && staffed -> arriving--; atPut++;
		firstFloor = (FAULT == STALE_FLOOR -> floor : 0)
	}
	:: atomic { /* the rest of it, under put */
		atPut -> atPut--;
		if
		:: credit > 0 && (FAULT == NO_REREAD || (FAULT == STALE_FLOOR -> state == Running && workers >= firstFloor : staffed)) ->
			assert(room > 0);
			credit--; pending++; fifo++;
			if
			:: searching == 0 && idle -> choose(idle); wakeWorker(chosen); chosen = 0
			:: else
			fi
		:: else -> arriving++
		fi
	}
	:: atomic { /* admit, where a task with options may come straight away */
		arriving && !mu -> arriving--;
		if
		:: state != Running
		:: state == Running && mayOffer -> offer()
		:: else -> blocked++
		fi;
		unlock(0)
	}
	:: atomic { blocked && !mu -> blocked--; unlock(0) } /* a blocked one's context ends */
	od
}

proctype Worker(byte me) {
	bit yields, yielded, timed, expired, took;
end:
	atomic { alive & me -> if :: claimed & me -> goto serve :: else fi };
lock:
	atomic { !mu -> goto search };
serve:
	atomic { /* the task returns; next */
		!mu -> assert(state < Tidying); finish(me); yielded = 0; expired = 0;
		if
		:: express && fifo > 0 -> fifo--; claim(me); goto serve
		:: else -> mu = 1
		fi
	}
	atomic {
		mu = 0;
search:
		admitWaiting();
		if
		:: state != Running && queued == 0 -> goto retire
		:: fifo > 0 -> fifo--; took = 1
		:: fifo == 0 && ripe ->
			takeHead(); took = 1;
			do /* moveDue, which a full batch or a series may cut short */
			:: heaped > 0 && head <= now -> takeHead(); fifo++
			:: break
			od
		:: else
		fi;
		if
		:: took -> claim(me)
		:: !took && !yielded && searching < 2 -> searching++; yielder = me; yields = 1
		:: else -> /* keepAliveLeft */
			if
			:: workers <= core && !coreTimeout
			:: else ->
				if
				:: expired && demand >= free -> outstaying = 1
				:: expired && demand < free -> goto retire
				:: !expired -> timed = 1
				fi
			fi;
			if /* parking */
			:: !leader && heaped > 0 -> leader = me; wakeAt = head
			:: else
			fi;
			idle = idle | me
		fi;
release:
		if /* unlockAsWorker */
		:: (took || yields) && !SCHEDULED && express && staffed && (searching > 0 || queued == 0)
		:: else -> unlock(took)
		fi;
		if
		:: took -> took = 0; goto serve
		:: !took && !yields -> goto park
		:: yields
		:: yields -> expired = 1 /* a keep-alive of zero */
		fi;
		yields = 0; yielded = 1
	}
	atomic {
		!mu -> searching--; yielder = 0;
		if
		:: claimed & me -> took = 1; goto release
		:: else -> goto search
		fi
	}
park:
	if
	:: atomic { signalled & me -> timed = 0; goto woken }
	:: atomic { timed -> timed = 0; expired = 1 }
	:: atomic { leader == me && now >= wakeAt -> timed = 0 }
	fi;
	atomic {
		!mu;
		if
		:: idle & me || FAULT == SIGNAL_IGNORED && !(claimed & me) -> idle = idle & ~me; signalled = signalled & ~me; goto unparked
		:: else -> unlock(0)
		fi
	}
woken:
	atomic {
		signalled & me -> signalled = signalled & ~me;
		if
		:: claimed & me -> goto serve
		:: else
		fi
	}
	atomic {
		!mu -> searching--;
unparked:
		if
		:: leader == me -> leader = 0; wakeAt = 0
		:: else
		fi;
		goto search;
retire:
		workers--; alive = alive & ~me; holds++; yielded = 0; expired = 0;
		unlock(0);
		goto end
	}
}

/* Callbacks stands for the goroutines that run WorkerExit, Dropped and Terminated, and then report back. */
proctype Callbacks() {
end:
	do
	:: atomic {
		!mu && holds + doomed > 0;
		if
		:: holds > 0 -> holds--
		:: doomed > 0 -> doomed--; pending--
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
		!mu;
		if
		:: core < MAX -> core = MAX
		:: fifo > 0 -> fifo--; doomed++
		:: heaped > 0 -> takeHead(); doomed++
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
		state < Stop && !mu;
		if
		:: state == Running -> state = Shutdown
		:: state == Running && SCHEDULED -> /* it drops what is not due */
			state = Shutdown;
			if :: now < 1 -> doomed = doomed + heap[1]; heap[1] = 0 :: else fi;
			if :: now < 2 -> doomed = doomed + heap[2]; heap[2] = 0 :: else fi
		:: state = Stop; doomed = doomed + queued; fifo = 0; heap[0] = 0; heap[1] = 0; heap[2] = 0
		fi;
		blocked = (FAULT == NO_UNBLOCK -> blocked : 0);
		unlock(0)
	}
	:: state != Running -> break
	od;
	state == Terminated;
	timeout -> assert(pending + alive + searching + signalled == 0)
}
