# The node's memory and scheduler.
groups:
  - name: steadyd-host
    rules:
      # The node's counter, because a workload's goes away with the job that was killed.
      - alert: SteadydOomKills
        expr: round(increase(steadyd_oom_kills_total[15m])) > 0
        labels: {severity: warning, area: node}
        annotations:
          summary: "OOM kills on {{ $labels.instance }} in 15 minutes: {{ $value }}"
          runbook: docs/runbook.md#steadydoomkills
          runbook_url: "{{ with $externalLabels.steadyd_runbook }}{{ . }}#steadydoomkills{{ end }}"

      # Large workers are normal, and so is a cache that fills. The finding knows the limit and the slope.
      - alert: SteadydLoaderMemory
        expr: |
          max without (account, partition, job_name, array_id) (steadyd_workload_info) * on (job, instance, workload) group_left ()
            sum by (job, instance, workload) (steadyd_loader_worker_memory_bytes)
          and on (instance, workload) label_replace(last_over_time(steadyd_finding{id="loader_memory"}[2m]), "workload", "$1", "subject", "(.*)")
        for: 5m
        labels: {severity: warning, area: run}
        annotations:
          summary: "The loader workers of workload {{ $labels.workload }} on {{ $labels.instance }} hold {{ $value | humanize1024 }}B, and are growing towards an OOM kill"
          runbook: docs/runbook.md#steadydloadermemory
          runbook_url: "{{ with $externalLabels.steadyd_runbook }}{{ . }}#steadydloadermemory{{ end }}"

      # Such a run dies in seconds, so the alert does not wait, and outlives it.
      - alert: SteadydShmSmall
        expr: |
          (
            label_replace(last_over_time(steadyd_workload_shm_size_bytes[15m]), "subject", "$1", "workload", "(.*)")
            or label_replace(steadyd_shm_size_bytes, "subject", "/dev/shm", "", "")
          )
          and on (instance, subject) last_over_time(steadyd_finding{id="shm_small"}[15m])
          and on (instance) steadyd_gpu_info
        labels: {severity: warning, area: node}
        annotations:
          summary: "/dev/shm {{ with $labels.workload }}of workload {{ . }} {{ end }}on {{ $labels.instance }} is only {{ $value | humanize1024 }}B"
          runbook: docs/runbook.md#steadydshmsmall
          runbook_url: "{{ with $externalLabels.steadyd_runbook }}{{ . }}#steadydshmsmall{{ end }}"

      # The finding leaves out workloads that only share the node's.
      - alert: SteadydShmFull
        expr: |
          (
            label_replace(steadyd_workload_shm_used_bytes / steadyd_workload_shm_size_bytes, "subject", "$1", "workload", "(.*)")
            or label_replace(steadyd_shm_used_bytes / steadyd_shm_size_bytes, "subject", "/dev/shm", "", "")
          )
          and on (instance, subject) steadyd_finding{id="shm_full"}
        for: 1m
        labels: {severity: warning, area: node}
        annotations:
          summary: "/dev/shm {{ with $labels.workload }}of workload {{ . }} {{ end }}on {{ $labels.instance }} is {{ $value | humanizePercentage }} full"
          runbook: docs/runbook.md#steadydshmfull
          runbook_url: "{{ with $externalLabels.steadyd_runbook }}{{ . }}#steadydshmfull{{ end }}"

      # The time decides. The count only keeps out a fast probe's many small delays. A job that was given
      # GPUs and uses none has nothing to be late for.
      - alert: SteadydLatencySpikes
        expr: |
          rate(steadyd_wakeup_delay_seconds_sum[5m]) > 0.02
          and increase(steadyd_wakeup_spikes_total[5m]) > 2
          and on (instance) (
            steadyd_workload_info unless on (instance, workload) (
              steadyd_workload_gpu_allocated_info unless on (instance, workload) steadyd_workload_gpu_info
            )
          )
        for: 15m
        labels: {severity: warning, area: node}
        annotations:
          summary: "Late wake-ups cost a thread on {{ $labels.instance }} {{ $value | humanizePercentage }} of its time"
          runbook: docs/runbook.md#steadydlatencyspikes
          runbook_url: "{{ with $externalLabels.steadyd_runbook }}{{ . }}#steadydlatencyspikes{{ end }}"
