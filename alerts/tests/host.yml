# In each test `sick` fires, and the `well` nodes, its nearest healthy cases, must not.
rule_files: [../host.yml]
tests:
  # Old kills, and then a reboot.
  - name: SteadydOomKills
    interval: 1m
    external_labels: &runbook {steadyd_runbook: "https://docs.example"}
    input_series:
      - {series: 'steadyd_oom_kills_total{instance="sick"}', values: "0x17 1x30"}
      - {series: 'steadyd_oom_kills_total{instance="well"}', values: "5x17 0x30"}
    alert_rule_test:
      - alertname: SteadydOomKills
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, area: node, instance: sick}
            exp_annotations:
              summary: "OOM kills on sick in 15 minutes: 1"
              runbook: docs/runbook.md#steadydoomkills
              runbook_url: https://docs.example#steadydoomkills
      - {alertname: SteadydOomKills, eval_time: 35m} # It clears.

  # The run was seen in one scrape. A node with no GPU trains nothing.
  - name: SteadydShmSmall
    interval: 1m
    external_labels: *runbook
    input_series:
      - {series: 'steadyd_gpu_info{instance="sick"}', values: "1x60"}
      - {series: 'steadyd_workload_shm_size_bytes{instance="sick", workload="7"}', values: "67108864 stale"}
      - {series: 'steadyd_finding{instance="sick", id="shm_small", severity="warning", subject="7"}', values: "1 stale"}
      - {series: 'steadyd_gpu_info{instance="well"}', values: "1x60"}
      - {series: 'steadyd_workload_shm_size_bytes{instance="well", workload="7"}', values: "8589934592x9"}
      - {series: 'steadyd_shm_size_bytes{instance="well-cpu"}', values: "67108864x9"}
      - {series: 'steadyd_finding{instance="well-cpu", id="shm_small", severity="warning", subject="/dev/shm"}', values: "1x60"}
    alert_rule_test:
      - alertname: SteadydShmSmall
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, area: node, instance: sick, workload: "7", subject: "7"}
            exp_annotations:
              summary: "/dev/shm of workload 7 on sick is only 64MiB"
              runbook: docs/runbook.md#steadydshmsmall
              runbook_url: https://docs.example#steadydshmsmall

  # A workload that shares the node's is not a second alert. The other node's was full for a moment.
  - name: SteadydShmFull
    interval: 1m
    external_labels: *runbook
    input_series:
      - {series: 'steadyd_shm_size_bytes{instance="sick"}', values: "100x9"}
      - {series: 'steadyd_shm_size_bytes{instance="well"}', values: "100x9"}
      - {series: 'steadyd_shm_used_bytes{instance="sick"}', values: "95x9"}
      - {series: 'steadyd_shm_used_bytes{instance="well"}', values: "80x2 95 80x5"}
      - {series: 'steadyd_workload_shm_size_bytes{instance="sick", workload="7"}', values: "100x9"}
      - {series: 'steadyd_workload_shm_used_bytes{instance="sick", workload="7"}', values: "95x9"}
      - {series: 'steadyd_finding{instance="sick", id="shm_full", severity="warning", subject="/dev/shm"}', values: "1x60"}
      - {series: 'steadyd_finding{instance="well", id="shm_full", severity="warning", subject="/dev/shm"}', values: "_x3 1 stale"}
    alert_rule_test:
      - alertname: SteadydShmFull
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, area: node, instance: sick, subject: /dev/shm}
            exp_annotations:
              summary: "/dev/shm on sick is 95% full"
              runbook: docs/runbook.md#steadydshmfull
              runbook_url: https://docs.example#steadydshmfull

  # More spikes that cost less, and a node with no job to delay.
  - name: SteadydLatencySpikes
    interval: 1m
    external_labels: *runbook
    input_series:
      - {series: 'steadyd_workload_info{instance="sick", workload="7", group="7"}', values: "1x60"}
      - {series: 'steadyd_workload_info{instance="well", workload="7", group="7"}', values: "1x60"}
      - {series: 'steadyd_wakeup_delay_seconds_sum{instance="sick"}', values: "0+3x30"}
      - {series: 'steadyd_wakeup_delay_seconds_sum{instance="well"}', values: "0+0.6x30"}
      - {series: 'steadyd_wakeup_spikes_total{instance="sick"}', values: "0+6x30"}
      - {series: 'steadyd_wakeup_spikes_total{instance="well"}', values: "0+25x30"}
      - {series: 'steadyd_wakeup_delay_seconds_sum{instance="well-idle"}', values: "0+3x30"}
      - {series: 'steadyd_wakeup_spikes_total{instance="well-idle"}', values: "0+6x30"}
      - {series: 'steadyd_workload_gpu_allocated_info{instance="sick", workload="7", gpu="0", uuid="0"}', values: "1x60"}
      - {series: 'steadyd_workload_gpu_info{instance="sick", workload="7", gpu="0", uuid="0"}', values: "1x60"}
      - {series: 'steadyd_workload_info{instance="well-unused", workload="8", group="8"}', values: "1x60"}
      - {series: 'steadyd_workload_gpu_allocated_info{instance="well-unused", workload="8", gpu="0", uuid="0"}', values: "1x60"}
      - {series: 'steadyd_wakeup_delay_seconds_sum{instance="well-unused"}', values: "0+3x30"}
      - {series: 'steadyd_wakeup_spikes_total{instance="well-unused"}', values: "0+6x30"}
    alert_rule_test:
      - alertname: SteadydLatencySpikes
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: warning, area: node, instance: sick}
            exp_annotations:
              summary: "Late wake-ups cost a thread on sick 5% of its time"
              runbook: docs/runbook.md#steadydlatencyspikes
              runbook_url: https://docs.example#steadydlatencyspikes

  # Larger workers that stay as they are, and a cache that fills and levels off.
  - name: SteadydLoaderMemory
    interval: 1m
    external_labels: *runbook
    input_series:
      - {series: 'steadyd_workload_info{instance="sick", workload="7", group="7"}', values: "1x60"}
      - {series: 'steadyd_loader_worker_memory_bytes{instance="sick", workload="7", rank="0"}', values: "4294967296+1073741824x30"}
      - {series: 'steadyd_loader_worker_memory_bytes{instance="sick", workload="7", rank="1"}', values: "4294967296+1073741824x30"}
      - {series: 'steadyd_finding{instance="sick", id="loader_memory", severity="warning", subject="7"}', values: "1x60"}
      - {series: 'steadyd_workload_info{instance="well", workload="7", group="7"}', values: "1x60"}
      - {series: 'steadyd_loader_worker_memory_bytes{instance="well", workload="7", rank="0"}', values: "68719476736x30"}
      - {series: 'steadyd_workload_info{instance="well-cache", workload="7", group="7"}', values: "1x60"}
      - {series: 'steadyd_loader_worker_memory_bytes{instance="well-cache", workload="7", rank="0"}', values: "4294967296+1073741824x2 6442450944x30"}
      - {series: 'steadyd_finding{instance="well-cache", id="loader_memory", severity="warning", subject="7"}', values: "1x2 stale"}
    alert_rule_test:
      - alertname: SteadydLoaderMemory
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, area: run, instance: sick, workload: "7", group: "7"}
            exp_annotations:
              summary: "The loader workers of workload 7 on sick hold 20GiB, and are growing towards an OOM kill"
              runbook: docs/runbook.md#steadydloadermemory
              runbook_url: https://docs.example#steadydloadermemory
