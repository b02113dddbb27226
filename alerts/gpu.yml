# GPUs that are unfit for work, or slow. Alerts that one fault raises together share a `for`, so
# that they share a notification.
groups:
  - name: steadyd-gpu
    rules:
      # A driver that then hangs, or a reboot, takes the series away. That is not a repair.
      - alert: SteadydGpuLost
        expr: |
          last_over_time(steadyd_gpu_up[15m]) == 0
          unless on (instance) last_over_time(steadyd_held[15m]) == 1
        for: 1m
        labels: {severity: critical, area: gpu}
        annotations:
          summary: "GPU {{ $labels.gpu }} on {{ $labels.instance }} is lost"
          runbook: docs/runbook.md#steadydgpulost

      # Not the counter: it appears at 1, so increase() misses the first Xid. The window keeps a
      # missed scrape from paging twice.
      - alert: SteadydGpuXid
        expr: |
          last_over_time(steadyd_gpu_xid_unrepaired[2m]) == 1
          unless on (instance) last_over_time(steadyd_held[2m]) == 1
        for: 1m
        labels: {severity: critical, area: gpu}
        annotations:
          summary: "GPU {{ $labels.gpu }} on {{ $labels.instance }} had Xid {{ $labels.xid }} and needs a {{ $labels.class }}"
          runbook: docs/runbook.md#steadydgpuxid

      # The finding knows whether steadyd may see every GPU. The last term is one that left the bus.
      - alert: SteadydGpuMissing
        expr: |
          (
              (steadyd_bus_gpus - on (job, instance) group_left () count by (job, instance) (steadyd_gpu_info) or steadyd_bus_gpus)
              and on (instance) steadyd_finding{id="gpu_missing"}
            or
              max_over_time(steadyd_bus_gpus[1d]) - steadyd_bus_gpus > 0
          )
          unless on (instance) steadyd_held == 1
        for: 5m
        labels: {severity: warning, area: gpu}
        annotations:
          summary: "{{ $labels.instance }} is missing {{ $value }} of its GPUs"
          runbook: docs/runbook.md#steadydgpumissing

      - alert: SteadydGpuXidContained
        expr: |
          time() - steadyd_gpu_xid_last_seen_timestamp_seconds{class="contained"} < 3600
          unless on (instance) steadyd_held == 1
        for: 5m
        labels: {severity: warning, area: gpu}
        annotations:
          summary: "GPU {{ $labels.gpu }} on {{ $labels.instance }} had a contained memory error (Xid {{ $labels.xid }}) {{ $value | humanizeDuration }} ago"
          runbook: docs/runbook.md#steadydgpuxidcontained

      - alert: SteadydGpuNeedsRecovery
        expr: |
          steadyd_gpu_recovery_action > 0
          unless on (instance) steadyd_held == 1
        for: 5m
        labels: {severity: warning, area: gpu}
        annotations:
          summary: "The driver on {{ $labels.instance }} asks for {{ if eq $value 1.0 }}a reset{{ else if eq $value 2.0 }}a reboot{{ else }}a drain{{ end }} because of GPU {{ $labels.gpu }}"
          runbook: docs/runbook.md#steadydgpuneedsrecovery

      # The count starts again when the driver is loaded, so any value is unrepaired.
      - alert: SteadydGpuEccErrors
        expr: |
          steadyd_gpu_ecc_errors_total{kind="uncorrected"} > 0
          unless on (instance) steadyd_held == 1
        for: 5m
        labels: {severity: warning, area: gpu}
        annotations:
          summary: "GPU {{ $labels.gpu }} on {{ $labels.instance }} has uncorrected ECC errors: {{ $value }}"
          runbook: docs/runbook.md#steadydgpueccerrors

      - alert: SteadydGpuRemapPending
        expr: |
          steadyd_gpu_row_remap_pending == 1
          unless on (instance) steadyd_held == 1
        for: 5m
        labels: {severity: warning, area: gpu}
        annotations:
          summary: "GPU {{ $labels.gpu }} on {{ $labels.instance }} needs a reset to remap a faulty memory row"
          runbook: docs/runbook.md#steadydgpuremappending

      - alert: SteadydGpuRemapFailed
        expr: |
          steadyd_gpu_row_remap_failed == 1
          unless on (instance) steadyd_held == 1
        for: 5m
        labels: {severity: warning, area: gpu}
        annotations:
          summary: "GPU {{ $labels.gpu }} on {{ $labels.instance }} could not remap a faulty memory row"
          runbook: docs/runbook.md#steadydgpuremapfailed

      # Power capping is normal at full load. The reasons overlap, so they are not added.
      - alert: SteadydGpuThrottled
        expr: |
          max without (reason) (rate(steadyd_gpu_throttle_seconds_total{reason=~"thermal|hardware_thermal|power_brake"}[5m])) > 0.1
          unless on (instance) steadyd_held == 1
        for: 10m
        labels: {severity: warning, area: gpu}
        annotations:
          summary: "Heat or the power brake slows GPU {{ $labels.gpu }} on {{ $labels.instance }} {{ $value | humanizePercentage }} of the time"
          runbook: docs/runbook.md#steadydgputhrottled

      # The finding lapses at every checkpoint, so it is remembered for a while.
      - alert: SteadydGpuSlow
        expr: |
          steadyd_gpu_clock_hertz{clock="sm"}
          and on (instance, gpu) label_replace(last_over_time(steadyd_finding{id="gpu_throttled"}[5m]), "gpu", "$1", "subject", "GPU (.*)")
          unless on (instance) steadyd_held == 1
        for: 15m
        labels: {severity: warning, area: gpu}
        annotations:
          summary: "GPU {{ $labels.gpu }} on {{ $labels.instance }} is slower than its siblings, at {{ $value | humanize }}Hz"
          runbook: docs/runbook.md#steadydgpuslow

      # A link trains down at idle, so its best is judged. Each generation doubles the speed.
      - alert: SteadydPcieDegraded
        expr: |
          max_over_time(steadyd_gpu_pcie_width_lanes[5m]) / steadyd_gpu_pcie_max_width_lanes
            * 2 ^ (max_over_time(steadyd_gpu_pcie_generation[5m]) - steadyd_gpu_pcie_max_generation) < 1
          and rate(steadyd_gpu_busy_seconds_total[5m]) > 0.5
          unless on (instance) steadyd_held == 1
        for: 10m
        labels: {severity: warning, area: gpu}
        annotations:
          summary: "Under load, the PCIe link of GPU {{ $labels.gpu }} on {{ $labels.instance }} has {{ $value | humanizePercentage }} of its bandwidth"
          runbook: docs/runbook.md#steadydpciedegraded

      # Bridged cards leave links unused, so only siblings show how many should be up.
      - alert: SteadydNvlinkDown
        expr: |
          max by (job, instance) (steadyd_gpu_nvlinks{state="up"}) - on (job, instance) group_right () steadyd_gpu_nvlinks{state="up"} > 0
          and on (instance, gpu) label_replace(last_over_time(steadyd_finding{id="link_degraded"}[5m]), "gpu", "$1", "subject", "GPU (.*)")
          unless on (instance) steadyd_held == 1
        for: 10m
        labels: {severity: warning, area: gpu}
        annotations:
          summary: "Under load, GPU {{ $labels.gpu }} on {{ $labels.instance }} lacks {{ $value }} of the NVLinks that its siblings have"
          runbook: docs/runbook.md#steadydnvlinkdown
