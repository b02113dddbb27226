# In each test `sick` fires, and the `well` nodes, its nearest healthy cases, must not.
rule_files: [../kernel.yml]
tests:
  # Each is away for four minutes, and the job returns to `sick`. The others' job had ended or was a
  # desktop, or they were held, or only the daemon restarted. Of the last two, one misses a scrape and
  # one has its clock stepped.
  - name: SteadydRebootedUnderJob
    interval: 1m
    external_labels: &runbook {steadyd_runbook: "https://docs.example"}
    input_series:
      - {series: 'steadyd_boot_time_seconds{instance="sick"}', values: "-9000x4 stale _x3 480x90"}
      - {series: 'steadyd_workload_gpu_info{instance="sick", workload="7", gpu="3", uuid="u"}', values: "1x4 stale _x5 1x90"}
      - {series: 'steadyd_source_state{instance="sick", source="gpu", state="ok"}', values: "1x4 stale _x3 1x90"}
      - {series: 'steadyd_boot_time_seconds{instance="well-idle"}', values: "-9000x4 stale _x3 480x90"}
      - {series: 'steadyd_workload_gpu_info{instance="well-idle", workload="7", gpu="3", uuid="u"}', values: "1x3 stale"}
      - {series: 'steadyd_source_state{instance="well-idle", source="gpu", state="ok"}', values: "1x4 stale _x3 1x90"}
      - {series: 'steadyd_boot_time_seconds{instance="well-desktop"}', values: "-9000x4 stale _x3 480x90"}
      - {series: 'steadyd_workload_gpu_info{instance="well-desktop", workload="gdm", gpu="3", uuid="u"}', values: "1x4 stale"}
      - {series: 'steadyd_gpu_processes{instance="well-desktop", gpu="3", uuid="u", kind="compute"}', values: "0x4 stale"}
      - {series: 'steadyd_boot_time_seconds{instance="well-held"}', values: "-9000x4 stale _x3 480x90"}
      - {series: 'steadyd_workload_gpu_info{instance="well-held", workload="7", gpu="3", uuid="u"}', values: "1x4 stale"}
      - {series: 'steadyd_source_state{instance="well-held", source="gpu", state="ok"}', values: "1x4 stale _x3 1x90"}
      - {series: 'steadyd_held{instance="well-held"}', values: "0x3 1 stale"}
      - {series: 'steadyd_boot_time_seconds{instance="well-restarted"}', values: "-9000x4 stale _x3 -8999x90"}
      - {series: 'steadyd_workload_gpu_info{instance="well-restarted", workload="7", gpu="3", uuid="u"}', values: "1x4 stale _x3 1x90"}
      - {series: 'steadyd_source_state{instance="well-restarted", source="gpu", state="ok"}', values: "1x4 stale _x3 1x90"}
      - {series: 'steadyd_boot_time_seconds{instance="well-missed"}', values: "-900x7 stale -900x90"}
      - {series: 'steadyd_workload_gpu_info{instance="well-missed", workload="7", gpu="3", uuid="u"}', values: "1x7 stale 1x90"}
      - {series: 'steadyd_source_state{instance="well-missed", source="gpu", state="ok"}', values: "1x7 stale 1x90"}
      - {series: 'steadyd_boot_time_seconds{instance="well-stepped"}', values: "-9000x8 -8000x90"}
      - {series: 'steadyd_workload_gpu_info{instance="well-stepped", workload="7", gpu="3", uuid="u"}', values: "1x99"}
      - {series: 'steadyd_source_state{instance="well-stepped", source="gpu", state="ok"}', values: "1x99"}
    alert_rule_test:
      - alertname: SteadydRebootedUnderJob
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: warning, area: node, instance: sick}
            exp_annotations:
              summary: "sick went down under a job, and booted 1m 0s ago"
              runbook: docs/runbook.md#steadydrebootedunderjob
              runbook_url: https://docs.example#steadydrebootedunderjob
      - alertname: SteadydRebootedUnderJob
        eval_time: 67m
        exp_alerts:
          - exp_labels: {severity: warning, area: node, instance: sick}
            exp_annotations:
              summary: "sick went down under a job, and booted 59m 0s ago"
              runbook: docs/runbook.md#steadydrebootedunderjob
              runbook_url: https://docs.example#steadydrebootedunderjob
      - {alertname: SteadydRebootedUnderJob, eval_time: 70m} # It clears after an hour.

  # The driver hangs first, which hides the job. The other node is back between two scrapes, and was idle.
  - name: SteadydRebootedUnderJob between two scrapes
    interval: 1m
    external_labels: *runbook
    input_series:
      - {series: 'steadyd_boot_time_seconds{instance="sick"}', values: "-9000x8 510x9"}
      - {series: 'steadyd_workload_gpu_info{instance="sick", workload="7", gpu="3", uuid="u"}', values: "1x3 stale"}
      - {series: 'steadyd_source_state{instance="sick", source="gpu", state="ok"}', values: "1x3 0x4 1x9"}
      - {series: 'steadyd_boot_time_seconds{instance="well"}', values: "-9000x8 510x9"}
      - {series: 'steadyd_workload_gpu_info{instance="well", workload="7", gpu="3", uuid="u"}', values: "1x3 stale"}
      - {series: 'steadyd_source_state{instance="well", source="gpu", state="ok"}', values: "1x20"}
    alert_rule_test:
      - alertname: SteadydRebootedUnderJob
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: warning, area: node, instance: sick}
            exp_annotations:
              summary: "sick went down under a job, and booted 30s ago"
              runbook: docs/runbook.md#steadydrebootedunderjob
              runbook_url: https://docs.example#steadydrebootedunderjob

  # Each is away for four minutes. The others were shut down, or were power-cycled under a hold that
  # then ended, or only restarted the daemon, in a boot that began with a crash hours ago.
  - name: SteadydUncleanReboot
    interval: 1m
    external_labels: *runbook
    input_series:
      - {series: 'steadyd_boot_time_seconds{instance="sick"}', values: "-9000x4 stale _x3 480x90"}
      - {series: 'steadyd_unclean_reboot_timestamp_seconds{instance="sick"}', values: "_x9 480x90"}
      - {series: 'steadyd_boot_time_seconds{instance="well-clean"}', values: "-9000x4 stale _x3 480x90"}
      - {series: 'steadyd_boot_time_seconds{instance="well-clean-at-last"}', values: "-9000x4 stale _x3 480x90"}
      - {series: 'steadyd_unclean_reboot_timestamp_seconds{instance="well-clean-at-last"}', values: "-9000x4 stale"}
      - {series: 'steadyd_unclean_reboot_timestamp_seconds{instance="well-held"}', values: "_x9 480x90"}
      - {series: 'steadyd_held{instance="well-held"}', values: "1x4 stale _x3 1x5 0x80"}
      - {series: 'steadyd_unclean_reboot_timestamp_seconds{instance="well-restarted"}', values: "-9000x4 stale _x3 -9000x90"}
    alert_rule_test:
      - alertname: SteadydUncleanReboot
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: warning, area: node, instance: sick}
            exp_annotations:
              summary: "sick went down without a shutdown, and booted 1m 0s ago"
              runbook: docs/runbook.md#steadyduncleanreboot
              runbook_url: https://docs.example#steadyduncleanreboot
      - alertname: SteadydUncleanReboot
        eval_time: 67m
        exp_alerts:
          - exp_labels: {severity: warning, area: node, instance: sick}
            exp_annotations:
              summary: "sick went down without a shutdown, and booted 59m 0s ago"
              runbook: docs/runbook.md#steadyduncleanreboot
              runbook_url: https://docs.example#steadyduncleanreboot
      - {alertname: SteadydUncleanReboot, eval_time: 68m} # It clears after an hour.

  # It is away for five hours, returns for three minutes and goes down again.
  - name: SteadydUncleanReboot across outages
    interval: 1m
    external_labels: *runbook
    input_series:
      - {series: 'steadyd_unclean_reboot_timestamp_seconds{instance="sick"}', values: "_x301 18000x2 stale"}
    alert_rule_test:
      - alertname: SteadydUncleanReboot
        eval_time: 301m
        exp_alerts:
          - exp_labels: {severity: warning, area: node, instance: sick}
            exp_annotations:
              summary: "sick went down without a shutdown, and booted 1m 0s ago"
              runbook: docs/runbook.md#steadyduncleanreboot
              runbook_url: https://docs.example#steadyduncleanreboot
      - alertname: SteadydUncleanReboot
        eval_time: 350m
        exp_alerts:
          - exp_labels: {severity: warning, area: node, instance: sick}
            exp_annotations:
              summary: "sick went down without a shutdown, and booted 50m 0s ago"
              runbook: docs/runbook.md#steadyduncleanreboot
              runbook_url: https://docs.example#steadyduncleanreboot
      - {alertname: SteadydUncleanReboot, eval_time: 360m}

  # A hold that ended before the crash only delays it. A second crash starts the hour again.
  - name: SteadydUncleanReboot after a hold, and twice
    interval: 1m
    external_labels: *runbook
    input_series:
      - {series: 'steadyd_held{instance="sick"}', values: "1x4 0x150"}
      - {series: 'steadyd_unclean_reboot_timestamp_seconds{instance="sick"}', values: "_x31 1800x48 stale 4860x70"}
    alert_rule_test:
      - alertname: SteadydUncleanReboot
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, area: node, instance: sick}
            exp_annotations:
              summary: "sick went down without a shutdown, and booted 35m 0s ago"
              runbook: docs/runbook.md#steadyduncleanreboot
              runbook_url: https://docs.example#steadyduncleanreboot
      - alertname: SteadydUncleanReboot
        eval_time: 120m
        exp_alerts:
          - exp_labels: {severity: warning, area: node, instance: sick}
            exp_annotations:
              summary: "sick went down without a shutdown, and booted 39m 0s ago"
              runbook: docs/runbook.md#steadyduncleanreboot
              runbook_url: https://docs.example#steadyduncleanreboot

  # The kernel log still holds some from long ago.
  - name: SteadydHungTask
    interval: 1m
    external_labels: *runbook
    input_series:
      - {series: 'steadyd_kernel_events_total{instance="sick", kind="hung_task"}', values: "3x9"}
      - {series: 'steadyd_finding{instance="sick", id="hung_task", severity="warning", subject="node"}', values: "1x60"}
      - {series: 'steadyd_kernel_events_total{instance="well", kind="hung_task"}', values: "_ 3x9"}
    alert_rule_test:
      - alertname: SteadydHungTask
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, area: node, instance: sick, kind: hung_task}
            exp_annotations:
              summary: "Tasks on sick are blocked in the kernel; reports so far: 3"
              runbook: docs/runbook.md#steadydhungtask
              runbook_url: https://docs.example#steadydhungtask

  # The node dies of it. The other's was long ago.
  - name: SteadydCpuLockup
    interval: 1m
    external_labels: *runbook
    input_series:
      - {series: 'steadyd_kernel_events_total{instance="sick", kind="lockup"}', values: "0 1 stale"}
      - {series: 'steadyd_finding{instance="sick", id="cpu_lockup", severity="warning", subject="node"}', values: "_ 1 stale"}
      - {series: 'steadyd_kernel_events_total{instance="well", kind="lockup"}', values: "_ 1x9"}
    alert_rule_test:
      - alertname: SteadydCpuLockup
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: warning, area: node, instance: sick, kind: lockup}
            exp_annotations:
              summary: "A CPU on sick locked up; reports so far: 1"
              runbook: docs/runbook.md#steadydcpulockup
              runbook_url: https://docs.example#steadydcpulockup

  # A GPU's is a page instead.
  - name: SteadydPcieError
    interval: 1m
    external_labels: *runbook
    input_series:
      - {series: 'steadyd_finding{instance="sick", id="pcie_error", severity="warning", subject="device 0000:00:03.0"}', values: "1x60"}
      - {series: 'steadyd_finding{instance="well", id="pcie_error", severity="critical", subject="GPU 3"}', values: "1x60"}
    alert_rule_test:
      - alertname: SteadydPcieError
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, area: node, instance: sick, id: pcie_error, subject: "device 0000:00:03.0"}
            exp_annotations:
              summary: "PCIe device 0000:00:03.0 on sick had an uncorrected error"
              runbook: docs/runbook.md#steadydpcieerror
              runbook_url: https://docs.example#steadydpcieerror

  # The other's was long ago.
  - name: SteadydDiskReadOnly
    interval: 1m
    external_labels: *runbook
    input_series:
      - {series: 'steadyd_finding{instance="sick", id="disk_read_only", severity="warning", subject="device nvme0n1"}', values: "1x60"}
      - {series: 'steadyd_kernel_events_total{instance="well", kind="read_only"}', values: "_ 1x9"}
    alert_rule_test:
      - alertname: SteadydDiskReadOnly
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, area: node, instance: sick, id: disk_read_only, subject: device nvme0n1}
            exp_annotations:
              summary: "A disk on sick has become read-only (device nvme0n1)"
              runbook: docs/runbook.md#steadyddiskreadonly
              runbook_url: https://docs.example#steadyddiskreadonly

  # The job dies of it, and only its fuller disk is named. The other's disk is so large that the same
  # share is plenty.
  - name: SteadydDiskFull
    interval: 1m
    external_labels: *runbook
    input_series:
      - {series: 'steadyd_workload_disk_available_bytes{instance="sick", workload="7", mount="/scratch"}', values: "50 1 stale"}
      - {series: 'steadyd_workload_disk_size_bytes{instance="sick", workload="7", mount="/scratch"}', values: "100 100 stale"}
      - {series: 'steadyd_workload_disk_available_bytes{instance="sick", workload="7", mount="/"}', values: "60 60 stale"}
      - {series: 'steadyd_workload_disk_size_bytes{instance="sick", workload="7", mount="/"}', values: "100 100 stale"}
      - {series: 'steadyd_finding{instance="sick", id="disk_full", severity="warning", subject="7"}', values: "_ 1 stale"}
      - {series: 'steadyd_workload_disk_available_bytes{instance="well", workload="7", mount="/scratch"}', values: "1e12x20"}
      - {series: 'steadyd_workload_disk_size_bytes{instance="well", workload="7", mount="/scratch"}', values: "1e14x20"}
    alert_rule_test:
      - alertname: SteadydDiskFull
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: warning, area: node, instance: sick, workload: "7", mount: /scratch}
            exp_annotations:
              summary: "Workload 7 on sick writes to /scratch, which was down to 1% free"
              runbook: docs/runbook.md#steadyddiskfull
              runbook_url: https://docs.example#steadyddiskfull
      - {alertname: SteadydDiskFull, eval_time: 17m} # It clears after 15 minutes.
