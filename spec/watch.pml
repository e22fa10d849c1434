/*
 * The rule of cancel.go for watching contexts, for spin. Run it with ./check.
 *
 * Names are those of the Go code. A section under the locks is one atomic step.
 * A task is a bit, the oldest lowest, and has a context of its own. That a free
 * worker comes for a queued task is taken as given: pool.pml checks it.
 *
 * At any moment the world may freeze: from then on no task or callback returns,
 * and nobody submits, pauses or resumes. Once the pool has done what it can by
 * itself, no task whose context has ended may be in the queue.
 *
 * Chores are counted, and any goroutine may do them, which covers the real order:
 * the one that owes watchBacklog runs it before any task or callback.
 *
 * Left out: held tasks and timers (the urgent backlog), private watches, a
 * context whose methods block, inboxes, lending, a full queue, and resizing.
 *
 * The environment gives MAX (workers), TASKS (up to 7), and FAULT, which is 0 or plants one of these:
 */
#define NO_BACKLOG      1 /* nobody runs watchBacklog after unlocking */
#define NO_RETURN_CHECK 2 /* lockAsWorker never adds putMu */
#define AWAY_IS_FREE    3 /* a worker in a callback counts as about to take a task */
#define PAUSE_IGNORED   4 /* so does a free worker of a paused pool */
#define FAST_PATH_OPEN  5 /* offerFast takes unwatched tasks though no worker is free */
#define UNWATCHED_LEFT  6 /* the tasks that took the fast path never join the backlog */
#define ONE_BATCH       7 /* watchBacklog stops after its first batch */
#define GROWTH_IGNORED  8 /* a task that joins the backlog of a saturated pool starts no chore */
#define NO_RESTART      9 /* a backlog that was put off or given up is not taken up again */

#define maxBacklog 2 /* and watchBatch is 1 */

hidden byte MAX, TASKS, FAULT;

byte busy, away, returning;
bit  paused, saturated, grew;
byte unwatched, maxUnwatched;
byte queue, ended;                    /* sets of tasks */
byte fast, deferred, pinned, watched; /* likewise: how far each has come towards a watch */
byte submitted, chores;
bit  frozen;

byte t;                               /* scratch: zero between steps */

#define count(s)  ((s & 1) + (s >> 1 & 1) + (s >> 2 & 1) + (s >> 3 & 1) + (s >> 4 & 1) + (s >> 5 & 1) + (s >> 6 & 1))
#define oldest(s) (s & (~s + 1))
#define noneFree  (MAX - busy <= (FAULT == AWAY_IS_FREE -> 0 : away) && returning == 0)
#define saturatedLocked (noneFree || paused && FAULT != PAUSE_IGNORED)
#define hasNext   (saturated && deferred) /* nextLocked: the backlog is given up when a worker is free again */
#define mayTake   (queue && !paused)

inline reconcile() {
	if
	:: saturatedLocked ->
		maxUnwatched = (FAULT == FAST_PATH_OPEN -> maxUnwatched : 0);
		if /* takeUnwatchedLocked */
		:: unwatched > 0 && FAULT != UNWATCHED_LEFT -> grew = grew || fast; deferred = deferred | fast; fast = 0; unwatched = 0
		:: else
		fi;
		if
		:: deferred && FAULT != NO_BACKLOG && (grew && (FAULT != GROWTH_IGNORED || !saturated) || !saturated && FAULT != NO_RESTART) -> chores++
		:: else
		fi;
		saturated = 1
	:: else -> saturated = 0; maxUnwatched = (count(deferred) < maxBacklog -> maxBacklog - count(deferred) : 0)
	fi;
	grew = 0;
	unwatched = (unwatched < count(queue) -> unwatched : count(queue))
}

/* leave takes task t out of the queue, and out of its watch or backlog. */
inline leave() {
	queue = queue & ~t; ended = ended & ~t;
	fast = fast & ~t; deferred = deferred & ~t; watched = watched & ~t;
	t = 0
}

/* A worker drops a task whose context has ended, and is busy with that as with a run. Only a pin makes the task's name matter. */
inline claim() { t = oldest(queue); job = t & pinned; leave(); busy++ }

inline unlock() {
	if
	:: holdsPut -> holdsPut = 0; reconcile()
	:: else
	fi
}

proctype Worker() {
	byte job;
	bit holdsPut;
parked:
end_parked:
	atomic { mayTake -> goto search };
running:
end_running:
	atomic { /* the task returns */
		!frozen;
		if
		:: goto locked /* TryLock succeeds, or it is runBare */
		:: returning++
		fi
	}
	atomic { /* the rest of lockAsWorker */
		returning--;
		holdsPut = (returning == 0 && !saturated && saturatedLocked && FAULT != NO_RETURN_CHECK);
locked:
		if /* awaitUnpinnedLocked */
		:: job & pinned -> unlock(); goto unpinned
		:: else
		fi;
		job = 0; busy--;
		if /* nextAndUnlock, whose fast path may miss a task */
		:: mayTake -> claim(); unlock(); goto running
		:: holdsPut = 0; goto search
		:: holdsPut = 0; away++; reconcile() /* the task's end has left a callback */
		fi
	}
end_callback:
	atomic {
		!frozen -> away--;
search:
		holdsPut = 1;
		if
		:: mayTake -> claim()
		:: else -> unlock(); goto parked
		fi;
		unlock();
		goto running
	}
unpinned:
	atomic { !(job & pinned) -> goto locked }
}

proctype Submitters() {
end:
	do
	:: atomic { /* offerFast, under putMu alone; a paused pool has no permits */
		!frozen && submitted < TASKS && !paused && unwatched < maxUnwatched ->
		t = 1 << submitted; submitted++;
		queue = queue | t; fast = fast | t; unwatched++; t = 0
	}
	:: atomic { /* admit and beginWaitLocked; the hint that makes the signal known may be stale */
		!frozen && submitted < TASKS ->
		t = 1 << submitted; submitted++;
		queue = queue | t;
		if
		:: saturatedLocked || count(deferred) >= maxBacklog -> watched = watched | t
		:: deferred = deferred | t; grew = 1
		fi;
		t = 0; reconcile()
	}
	od
}

/* Backlog is the two halves of watchBacklog, each under takeMu alone. */
proctype Backlog() {
end:
	do
	:: atomic {
		chores > 0 -> chores--;
		if
		:: hasNext -> t = oldest(deferred); deferred = deferred & ~t; pinned = pinned | t; t = 0
		:: else
		fi
	}
	:: atomic {
		pinned -> t = oldest(pinned);
		do /* any of them */
		:: pinned >= 2 * t -> t = 2 * t
		:: pinned & t -> break
		od;
		watched = watched | t & queue; pinned = pinned & ~t; t = 0;
		chores = chores + (hasNext && FAULT != ONE_BATCH)
	}
	od
}

/* One context ends, that of any queued task, and expire drops the task if it is watched. */
proctype Context() {
end_live:
	atomic {
		queue -> t = oldest(queue);
		do
		:: queue >= 2 * t -> t = 2 * t
		:: queue & t -> break
		od;
		ended = t; t = 0
	}
end_ended:
	atomic { ended & watched -> t = ended; leave(); reconcile() }
}

proctype Pauser() {
end:
	do
	:: atomic { !frozen && chores < 2 -> paused = !paused; reconcile() } /* the bound keeps the count finite */
	od
}

init {
	atomic {
		c_code { MAX = atoi(getenv("MAX")); TASKS = atoi(getenv("TASKS")); FAULT = atoi(getenv("FAULT")); };
		reconcile();
		for (t: 1 .. MAX) { run Worker() }
		t = 0;
		run Submitters(); run Backlog(); run Context(); run Pauser()
	}
	frozen = 1;
	atomic {
		timeout;
		bit stuckInQueue = (queue & ended) != 0;
		assert(!stuckInQueue)
	}
}
