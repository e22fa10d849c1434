# Alert rules for the metrics of executorprom. Copy this file, fit the thresholds
# to your service, and list it under rule_files in prometheus.yml.
#
# The annotation "inspect" assumes that the handler of package inspect is mounted
# at /debug/executor/ on the port that Prometheus scrapes.
groups:
  - name: executor
    rules:
      # One stuck task holds up its whole key while the rest of the pool looks healthy.
      - alert: ExecutorTaskStuck
        expr: executor_task_longest_running_seconds > 300
        annotations:
          summary: A task of pool {{ $labels.pool }} has been running for {{ $value | humanizeDuration }}.
          description: The inspect page lists the running tasks, oldest first, with their keys. Open the stack of the first to see where it waits.
          inspect: http://{{ $labels.instance }}/debug/executor/

      - alert: ExecutorPaused
        expr: executor_paused > 0
        for: 10m
        annotations:
          summary: Pool {{ $labels.pool }} is paused, so it starts no task.

      - alert: ExecutorSaturated
        expr: |
          executor_tasks_active >= executor_workers_max
            and executor_tasks_queued + executor_submitters_blocked > 0
        for: 10m
        annotations:
          summary: Every worker of pool {{ $labels.pool }} is busy, and tasks are waiting.

      - alert: ExecutorRejecting
        expr: |
          rate(executor_tasks_rejected_total[5m])
            / (rate(executor_tasks_rejected_total[5m]) + rate(executor_tasks_accepted_total[5m])) > 0.01
        for: 5m
        annotations:
          summary: Pool {{ $labels.pool }} rejects {{ $value | humanizePercentage }} of its submits.

      # Tasks that passed their MaxWait, and tasks that a shedding queue gave up.
      - alert: ExecutorDropping
        expr: |
          rate(executor_tasks_dropped_total{reason="full"}[5m])
            / ignoring (reason) rate(executor_tasks_accepted_total[5m]) > 0.01
        for: 5m
        annotations:
          summary: Pool {{ $labels.pool }} drops tasks that it has accepted, because it cannot keep up.

      - alert: ExecutorQueueDelay
        expr: histogram_quantile(0.99, sum by (pool, le) (rate(executor_task_wait_seconds_bucket[5m]))) > 1
        for: 5m
        annotations:
          summary: One task in a hundred waits {{ $value | humanizeDuration }} or more in pool {{ $labels.pool }}.

      - alert: ExecutorPanics
        expr: increase(executor_tasks_finished_total{outcome="panicked"}[5m]) > 0
        annotations:
          summary: A task of pool {{ $labels.pool }} panicked.
