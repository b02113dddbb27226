# Crashes, and trouble in the kernel and on local disks. Where a fault may end its job or its node at
# once, the alert does not wait, and outlives the finding.
groups:
  - name: steadyd-kernel
    rules:
      # The boot in which a job, not a desktop, last held a GPU. It reads its own previous result,
      # which is forgotten when that boot is seen without a job, which a silent driver cannot show,
      # or when the next boot is an hour old. A boot time may wander by a second or so.
      - record: instance:steadyd_boot_time_seconds:under_job
        expr: |
          (
              instance:steadyd_boot_time_seconds:under_job
              and last_over_time(steadyd_boot_time_seconds[1h])
              unless (
                steadyd_boot_time_seconds - instance:steadyd_boot_time_seconds:under_job <= 60
                and on (instance) steadyd_source_state{source="gpu", state="ok"} == 1
              )
              unless (
                steadyd_boot_time_seconds - instance:steadyd_boot_time_seconds:under_job > 60
                and time() - steadyd_boot_time_seconds > 3600
              )
            or
              steadyd_boot_time_seconds
              and on (instance) (steadyd_workload_gpu_info unless on (instance, uuid) steadyd_gpu_processes{kind="compute"} == 0)
          )
          unless on (instance) steadyd_held == 1

      # A node that stays down is SteadydDown. A step of the clock moves the boot time too, but not to
      # the last hour.
      - alert: SteadydRebootedUnderJob
        expr: |
          time() - last_over_time(steadyd_boot_time_seconds[5m]) < 3600
          and last_over_time(steadyd_boot_time_seconds[5m]) - instance:steadyd_boot_time_seconds:under_job > 60
        labels: {severity: warning, area: node}
        annotations:
          summary: "{{ $labels.instance }} went down under a job, and booted {{ $value | humanizeDuration }} ago"
          runbook: docs/runbook.md#steadydrebootedunderjob
          runbook_url: "{{ with $externalLabels.steadyd_runbook }}{{ . }}#steadydrebootedunderjob{{ end }}"

      # The daemon learns of it from its own disk, so the node may have been away for any time. The
      # windows carry the alert through another outage, and a hold through the hour after a power cycle.
      - alert: SteadydUncleanReboot
        expr: |
          time() - last_over_time(steadyd_unclean_reboot_timestamp_seconds[1h]) < 3600
          unless on (instance) max_over_time(steadyd_held[1h]) == 1
        labels: {severity: warning, area: node}
        annotations:
          summary: "{{ $labels.instance }} went down without a shutdown, and booted {{ $value | humanizeDuration }} ago"
          runbook: docs/runbook.md#steadyduncleanreboot
          runbook_url: "{{ with $externalLabels.steadyd_runbook }}{{ . }}#steadyduncleanreboot{{ end }}"

      - alert: SteadydHungTask
        expr: |
          last_over_time(steadyd_kernel_events_total{kind="hung_task"}[2m])
          and on (instance) last_over_time(steadyd_finding{id="hung_task", severity="warning"}[2m])
          unless on (instance) steadyd_held == 1
        for: 5m
        labels: {severity: warning, area: node}
        annotations:
          summary: "Tasks on {{ $labels.instance }} are blocked in the kernel; reports so far: {{ $value }}"
          runbook: docs/runbook.md#steadydhungtask
          runbook_url: "{{ with $externalLabels.steadyd_runbook }}{{ . }}#steadydhungtask{{ end }}"

      - alert: SteadydCpuLockup
        expr: |
          last_over_time(steadyd_kernel_events_total{kind="lockup"}[15m])
          and on (instance) last_over_time(steadyd_finding{id="cpu_lockup", severity="warning"}[15m])
          unless on (instance) last_over_time(steadyd_held[15m]) == 1
        labels: {severity: warning, area: node}
        annotations:
          summary: "A CPU on {{ $labels.instance }} locked up; reports so far: {{ $value }}"
          runbook: docs/runbook.md#steadydcpulockup
          runbook_url: "{{ with $externalLabels.steadyd_runbook }}{{ . }}#steadydcpulockup{{ end }}"

      # A fatal one on a GPU is a critical finding, and pages as SteadydNodeUnfit.
      - alert: SteadydPcieError
        expr: |
          last_over_time(steadyd_finding{id="pcie_error", severity="warning"}[15m])
          unless on (instance) last_over_time(steadyd_held[15m]) == 1
        labels: {severity: warning, area: node}
        annotations:
          summary: "PCIe {{ $labels.subject }} on {{ $labels.instance }} had an uncorrected error"
          runbook: docs/runbook.md#steadydpcieerror
          runbook_url: "{{ with $externalLabels.steadyd_runbook }}{{ . }}#steadydpcieerror{{ end }}"

      - alert: SteadydDiskReadOnly
        expr: |
          last_over_time(steadyd_finding{id="disk_read_only", severity="warning"}[15m])
          unless on (instance) last_over_time(steadyd_held[15m]) == 1
        labels: {severity: warning, area: node}
        annotations:
          summary: "A disk on {{ $labels.instance }} has become read-only ({{ $labels.subject }})"
          runbook: docs/runbook.md#steadyddiskreadonly
          runbook_url: "{{ with $externalLabels.steadyd_runbook }}{{ . }}#steadyddiskreadonly{{ end }}"

      - alert: SteadydDiskFull
        expr: |
          bottomk by (job, instance, workload) (1,
            min_over_time(steadyd_workload_disk_available_bytes[15m]) / last_over_time(steadyd_workload_disk_size_bytes[15m])
          )
          and on (instance, workload) label_replace(last_over_time(steadyd_finding{id="disk_full", severity="warning"}[15m]), "workload", "$1", "subject", "(.*)")
          unless on (instance) last_over_time(steadyd_held[15m]) == 1
        labels: {severity: warning, area: node}
        annotations:
          summary: "Workload {{ $labels.workload }} on {{ $labels.instance }} writes to {{ $labels.mount }}, which was down to {{ $value | humanizePercentage }} free"
          runbook: docs/runbook.md#steadyddiskfull
          runbook_url: "{{ with $externalLabels.steadyd_runbook }}{{ . }}#steadyddiskfull{{ end }}"
