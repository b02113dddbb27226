# Jobs on their way to a GPU OOM. A full pool is normal and warm-up looks like a leak, so the
# daemon's findings decide, and each rule adds the figure of the worst rank. All need the reporter.
groups:
  - name: steadyd-allocator
    rules:
      - alert: SteadydAllocatorHeadroom
        expr: |
          max without (account, partition, job_name, array_id) (steadyd_workload_info) * on (job, instance, workload) group_left ()
            max by (job, instance, workload) (steadyd_allocator_peak_allocated_bytes)
          and on (instance, workload) label_replace(steadyd_finding{id=~"low_headroom|allocator_retries"}, "workload", "$1", "subject", "(.*)")
        for: 5m
        labels: {severity: warning, area: run}
        annotations:
          summary: "Workload {{ $labels.workload }} on {{ $labels.instance }} is nearly out of GPU memory, with tensors peaking at {{ $value | humanize1024 }}B"
          runbook: docs/runbook.md#steadydallocatorheadroom
          runbook_url: "{{ with $externalLabels.steadyd_runbook }}{{ . }}#steadydallocatorheadroom{{ end }}"

      # Allocated bytes swing within a step, so floors are compared.
      - alert: SteadydAllocatorLeak
        expr: |
          max without (account, partition, job_name, array_id) (steadyd_workload_info) * on (job, instance, workload) group_left ()
            max by (job, instance, workload) (
              min_over_time(steadyd_allocator_allocated_bytes[5m]) - min_over_time(steadyd_allocator_allocated_bytes[5m] offset 10m)
            ) > 0
          and on (instance, workload) label_replace(last_over_time(steadyd_finding{id="memory_growth"}[2m]), "workload", "$1", "subject", "(.*)")
        for: 10m
        labels: {severity: warning, area: run}
        annotations:
          summary: "Workload {{ $labels.workload }} on {{ $labels.instance }} leaked {{ $value | humanize1024 }}B of GPU memory in 10 minutes"
          runbook: docs/runbook.md#steadydallocatorleak
          runbook_url: "{{ with $externalLabels.steadyd_runbook }}{{ . }}#steadydallocatorleak{{ end }}"

      # The finding is only info until an allocation fails.
      - alert: SteadydAllocatorFragmented
        expr: |
          max without (account, partition, job_name, array_id) (steadyd_workload_info) * on (job, instance, workload) group_left ()
            max by (job, instance, workload) (steadyd_allocator_inactive_split_bytes)
          and on (instance, workload) label_replace(steadyd_finding{id="pool_fragmented", severity="warning"}, "workload", "$1", "subject", "(.*)")
        for: 5m
        labels: {severity: warning, area: run}
        annotations:
          summary: "Allocations of workload {{ $labels.workload }} on {{ $labels.instance }} fail while {{ $value | humanize1024 }}B is free in split blocks"
          runbook: docs/runbook.md#steadydallocatorfragmented
          runbook_url: "{{ with $externalLabels.steadyd_runbook }}{{ . }}#steadydallocatorfragmented{{ end }}"
