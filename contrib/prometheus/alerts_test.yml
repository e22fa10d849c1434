# Run with: promtool test rules alerts_test.yml
# In each case the alert fires for one pool, and stays quiet for the others.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a stuck key, beside long tasks that do end
    interval: 1m
    input_series:
      - {series: 'executor_task_longest_running_seconds{pool="orders",instance="app:8081"}', values: 0+60x10 0}
      - {series: 'executor_task_longest_running_seconds{pool="reports",instance="app:8081"}', values: 0+60x5 0+60x5}
    alert_rule_test:
      - {alertname: ExecutorTaskStuck, eval_time: 5m, exp_alerts: []}
      - alertname: ExecutorTaskStuck
        eval_time: 10m
        exp_alerts:
          - exp_labels: {pool: orders, instance: "app:8081"}
            exp_annotations:
              summary: A task of pool orders has been running for 10m 0s.
              description: The inspect page lists the running tasks, oldest first, with their keys. Open the stack of the first to see where it waits.
              inspect: http://app:8081/debug/executor/
      - {alertname: ExecutorTaskStuck, eval_time: 11m, exp_alerts: []}

  - name: a paused pool, beside one that was resumed
    interval: 1m
    input_series:
      - {series: 'executor_paused{pool="forgotten"}', values: 1+0x10}
      - {series: 'executor_paused{pool="resumed"}', values: 1+0x8 0 0}
    alert_rule_test:
      - {alertname: ExecutorPaused, eval_time: 9m, exp_alerts: []}
      - alertname: ExecutorPaused
        eval_time: 10m
        exp_alerts:
          - exp_labels: {pool: forgotten}
            exp_annotations: {summary: "Pool forgotten is paused, so it starts no task."}

  - name: busy workers with blocked submitters, beside a pool that keeps up and one with only timers waiting
    interval: 1m
    input_series:
      - {series: 'executor_tasks_active{pool="behind"}', values: 4+0x10}
      - {series: 'executor_workers_max{pool="behind"}', values: 4+0x10}
      - {series: 'executor_tasks_queued{pool="behind"}', values: 0+0x10}
      - {series: 'executor_submitters_blocked{pool="behind"}', values: 3+0x10}
      - {series: 'executor_tasks_active{pool="level"}', values: 4+0x10}
      - {series: 'executor_workers_max{pool="level"}', values: 4+0x10}
      - {series: 'executor_tasks_queued{pool="level"}', values: 0+0x10}
      - {series: 'executor_submitters_blocked{pool="level"}', values: 0+0x10}
      - {series: 'executor_tasks_active{pool="timers"}', values: 1+0x10}
      - {series: 'executor_workers_max{pool="timers"}', values: 4+0x10}
      - {series: 'executor_tasks_queued{pool="timers"}', values: 900+0x10}
      - {series: 'executor_submitters_blocked{pool="timers"}', values: 0+0x10}
    alert_rule_test:
      - {alertname: ExecutorSaturated, eval_time: 9m, exp_alerts: []}
      - alertname: ExecutorSaturated
        eval_time: 10m
        exp_alerts:
          - exp_labels: {pool: behind}
            exp_annotations: {summary: "Every worker of pool behind is busy, and tasks are waiting."}

  - name: a quarter rejected, beside one in a thousand and an idle pool
    interval: 1m
    input_series:
      - {series: 'executor_tasks_rejected_total{pool="full"}', values: 0+250x10}
      - {series: 'executor_tasks_accepted_total{pool="full"}', values: 0+750x10}
      - {series: 'executor_tasks_rejected_total{pool="fine"}', values: 0+1x10}
      - {series: 'executor_tasks_accepted_total{pool="fine"}', values: 0+999x10}
      - {series: 'executor_tasks_rejected_total{pool="idle"}', values: 7+0x10}
      - {series: 'executor_tasks_accepted_total{pool="idle"}', values: 7+0x10}
    alert_rule_test:
      - {alertname: ExecutorRejecting, eval_time: 4m, exp_alerts: []}
      - alertname: ExecutorRejecting
        eval_time: 10m
        exp_alerts:
          - exp_labels: {pool: full}
            exp_annotations: {summary: Pool full rejects 25% of its submits.}

  - name: tasks shed, beside tasks cancelled
    interval: 1m
    input_series:
      - {series: 'executor_tasks_dropped_total{pool="shedding",reason="full"}', values: 0+100x10}
      - {series: 'executor_tasks_accepted_total{pool="shedding"}', values: 0+1000x10}
      - {series: 'executor_tasks_dropped_total{pool="timers",reason="full"}', values: 0+1x10}
      - {series: 'executor_tasks_dropped_total{pool="timers",reason="canceled"}', values: 0+900x10}
      - {series: 'executor_tasks_accepted_total{pool="timers"}', values: 0+1000x10}
    alert_rule_test:
      - {alertname: ExecutorDropping, eval_time: 4m, exp_alerts: []}
      - alertname: ExecutorDropping
        eval_time: 10m
        exp_alerts:
          - exp_labels: {pool: shedding}
            exp_annotations: {summary: "Pool shedding drops tasks that it has accepted, because it cannot keep up."}

  - name: a tenth of the tasks wait long, beside one in a thousand
    interval: 1m
    input_series:
      - {series: 'executor_task_wait_seconds_bucket{pool="slow",task="resize",le="1"}', values: 0+900x10}
      - {series: 'executor_task_wait_seconds_bucket{pool="slow",task="resize",le="300"}', values: 0+900x10}
      - {series: 'executor_task_wait_seconds_bucket{pool="slow",task="resize",le="+Inf"}', values: 0+1000x10}
      - {series: 'executor_task_wait_seconds_bucket{pool="quick",le="1"}', values: 0+999x10}
      - {series: 'executor_task_wait_seconds_bucket{pool="quick",le="300"}', values: 0+999x10}
      - {series: 'executor_task_wait_seconds_bucket{pool="quick",le="+Inf"}', values: 0+1000x10}
    alert_rule_test:
      - {alertname: ExecutorQueueDelay, eval_time: 4m, exp_alerts: []}
      - alertname: ExecutorQueueDelay
        eval_time: 10m
        exp_alerts:
          - exp_labels: {pool: slow}
            exp_annotations: {summary: One task in a hundred waits 5m 0s or more in pool slow.}

  - name: a panic, beside failures and a panic of long ago
    interval: 1m
    input_series:
      - {series: 'executor_tasks_finished_total{pool="faulty",outcome="panicked"}', values: 0 0 1+0x8}
      - {series: 'executor_tasks_finished_total{pool="sound",outcome="panicked"}', values: 1+0x10}
      - {series: 'executor_tasks_finished_total{pool="sound",outcome="failed"}', values: 0+5x10}
    alert_rule_test:
      - alertname: ExecutorPanics
        eval_time: 3m
        exp_alerts:
          - exp_labels: {pool: faulty, outcome: panicked}
            exp_annotations: {summary: A task of pool faulty panicked.}
      - {alertname: ExecutorPanics, eval_time: 10m, exp_alerts: []}
