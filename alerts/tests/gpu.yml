# In each test `sick` fires, and the `well` nodes, its nearest healthy cases, must not.
rule_files: [../gpu.yml]
tests:
  # The driver goes silent after the loss. A GPU that goes silent while up is not lost.
  - name: SteadydGpuLost
    interval: 1m
    input_series:
      - {series: 'steadyd_gpu_up{instance="sick", gpu="3", uuid="u"}', values: "1 0 0 stale _x6 1x5"}
      - {series: 'steadyd_gpu_up{instance="well", gpu="3", uuid="u"}', values: "1 1 1 stale"}
    alert_rule_test:
      - alertname: SteadydGpuLost
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, area: gpu, instance: sick, gpu: "3", uuid: u}
            exp_annotations:
              summary: "GPU 3 on sick is lost"
              runbook: docs/runbook.md#steadydgpulost
      - {alertname: SteadydGpuLost, eval_time: 10m} # It is back.

  # The very first one. The other node's was repaired, and a job's own Xid is not hardware.
  - name: SteadydGpuXid
    interval: 1m
    input_series:
      - {series: 'steadyd_gpu_xid_unrepaired{instance="sick", gpu="3", uuid="u", xid="48", class="reset"}', values: "_x3 1x4 0x5"}
      - {series: 'steadyd_gpu_xid_unrepaired{instance="well", gpu="3", uuid="u", xid="48", class="reset"}', values: "0x20"}
      - {series: 'steadyd_gpu_xid_errors_total{instance="well", gpu="3", uuid="u", xid="31", class="application"}', values: "_x3 1+1x9"}
    alert_rule_test:
      - alertname: SteadydGpuXid
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, area: gpu, instance: sick, gpu: "3", uuid: u, xid: "48", class: reset}
            exp_annotations:
              summary: "GPU 3 on sick had Xid 48 and needs a reset"
              runbook: docs/runbook.md#steadydgpuxid
      - {alertname: SteadydGpuXid, eval_time: 8m} # It was reset.

  # In a container that sees only some GPUs, there is no finding.
  - name: SteadydGpuMissing
    interval: 1m
    input_series:
      - {series: 'steadyd_bus_gpus{instance="sick"}', values: "3x20"}
      - {series: 'steadyd_bus_gpus{instance="well"}', values: "3x20"}
      - {series: 'steadyd_gpu_info{instance="sick", gpu="3", uuid="u"}', values: "1x60"}
      - {series: 'steadyd_gpu_info{instance="well", gpu="3", uuid="u"}', values: "1x60"}
      - {series: 'steadyd_finding{instance="sick", id="gpu_missing", severity="critical", subject="node"}', values: "1x60"}
    alert_rule_test:
      - alertname: SteadydGpuMissing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, area: gpu, instance: sick}
            exp_annotations:
              summary: "sick is missing 2 of its GPUs"
              runbook: docs/runbook.md#steadydgpumissing

  # After a reboot, the bus and the driver agree on too few.
  - name: SteadydGpuMissing from the bus
    interval: 1m
    input_series:
      - {series: 'steadyd_bus_gpus{instance="sick"}', values: "8x3 _x5 7x9"}
      - {series: 'steadyd_bus_gpus{instance="well"}', values: "8x3 _x5 8x9"}
    alert_rule_test:
      - alertname: SteadydGpuMissing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, area: gpu, instance: sick}
            exp_annotations:
              summary: "sick is missing 1 of its GPUs"
              runbook: docs/runbook.md#steadydgpumissing

  # The kernel log still holds one from yesterday.
  - name: SteadydGpuXidContained
    interval: 1m
    input_series:
      - {series: 'steadyd_gpu_xid_last_seen_timestamp_seconds{instance="sick", gpu="3", uuid="u", xid="94", class="contained"}', values: "0x70"}
      - {series: 'steadyd_gpu_xid_last_seen_timestamp_seconds{instance="well", gpu="3", uuid="u", xid="94", class="contained"}', values: "-86400x70"}
    alert_rule_test:
      - alertname: SteadydGpuXidContained
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, area: gpu, instance: sick, gpu: "3", uuid: u, xid: "94", class: contained}
            exp_annotations:
              summary: "GPU 3 on sick had a contained memory error (Xid 94) 6m 0s ago"
              runbook: docs/runbook.md#steadydgpuxidcontained
      - {alertname: SteadydGpuXidContained, eval_time: 61m} # It clears after an hour.

  # 0 is no action.
  - name: SteadydGpuNeedsRecovery
    interval: 1m
    input_series:
      - {series: 'steadyd_gpu_recovery_action{instance="sick", gpu="3", uuid="u"}', values: "2x9"}
      - {series: 'steadyd_gpu_recovery_action{instance="well", gpu="3", uuid="u"}', values: "0x9"}
    alert_rule_test:
      - alertname: SteadydGpuNeedsRecovery
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, area: gpu, instance: sick, gpu: "3", uuid: u}
            exp_annotations:
              summary: "The driver on sick asks for a reboot because of GPU 3"
              runbook: docs/runbook.md#steadydgpuneedsrecovery

  # Corrected errors cost nothing.
  - name: SteadydGpuEccErrors
    interval: 1m
    input_series:
      - {series: 'steadyd_gpu_ecc_errors_total{instance="sick", gpu="3", uuid="u", kind="uncorrected"}', values: "2x9"}
      - {series: 'steadyd_gpu_ecc_errors_total{instance="well", gpu="3", uuid="u", kind="uncorrected"}', values: "0x9"}
      - {series: 'steadyd_gpu_ecc_errors_total{instance="well", gpu="3", uuid="u", kind="corrected"}', values: "0+100x9"}
    alert_rule_test:
      - alertname: SteadydGpuEccErrors
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, area: gpu, instance: sick, gpu: "3", uuid: u, kind: uncorrected}
            exp_annotations:
              summary: "GPU 3 on sick has uncorrected ECC errors: 2"
              runbook: docs/runbook.md#steadydgpueccerrors

  # The other node was reset.
  - name: SteadydGpuRemapPending
    interval: 1m
    input_series:
      - {series: 'steadyd_gpu_row_remap_pending{instance="sick", gpu="3", uuid="u"}', values: "1x60"}
      - {series: 'steadyd_gpu_row_remap_pending{instance="well", gpu="3", uuid="u"}', values: "1x2 0x9"}
    alert_rule_test:
      - alertname: SteadydGpuRemapPending
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, area: gpu, instance: sick, gpu: "3", uuid: u}
            exp_annotations:
              summary: "GPU 3 on sick needs a reset to remap a faulty memory row"
              runbook: docs/runbook.md#steadydgpuremappending

  # Rows that were remapped are mended.
  - name: SteadydGpuRemapFailed
    interval: 1m
    input_series:
      - {series: 'steadyd_gpu_row_remap_failed{instance="sick", gpu="3", uuid="u"}', values: "1x60"}
      - {series: 'steadyd_gpu_row_remap_failed{instance="well", gpu="3", uuid="u"}', values: "0x9"}
      - {series: 'steadyd_gpu_remapped_rows{instance="well", gpu="3", uuid="u", kind="uncorrectable"}', values: "4x9"}
    alert_rule_test:
      - alertname: SteadydGpuRemapFailed
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, area: gpu, instance: sick, gpu: "3", uuid: u}
            exp_annotations:
              summary: "GPU 3 on sick could not remap a faulty memory row"
              runbook: docs/runbook.md#steadydgpuremapfailed

  # Always power-capped, and now and then warm.
  - name: SteadydGpuThrottled
    interval: 1m
    input_series:
      - {series: 'steadyd_gpu_throttle_seconds_total{instance="sick", gpu="3", uuid="u", reason="thermal"}', values: "0+9x20"}
      - {series: 'steadyd_gpu_throttle_seconds_total{instance="well", gpu="3", uuid="u", reason="thermal"}', values: "0+5x20"}
      - {series: 'steadyd_gpu_throttle_seconds_total{instance="well", gpu="3", uuid="u", reason="power_cap"}', values: "0+60x20"}
    alert_rule_test:
      - alertname: SteadydGpuThrottled
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, area: gpu, instance: sick, gpu: "3", uuid: u}
            exp_annotations:
              summary: "Heat or the power brake slows GPU 3 on sick 15% of the time"
              runbook: docs/runbook.md#steadydgputhrottled

  # The finding lapses for a checkpoint. On the other node it passes for good.
  - name: SteadydGpuSlow
    interval: 1m
    input_series:
      - {series: 'steadyd_gpu_clock_hertz{instance="sick", gpu="3", uuid="u", clock="sm"}', values: "1200000000x20"}
      - {series: 'steadyd_gpu_clock_hertz{instance="well", gpu="3", uuid="u", clock="sm"}', values: "1200000000x20"}
      - {series: 'steadyd_finding{instance="sick", id="gpu_throttled", severity="warning", subject="GPU 3"}', values: "1x6 stale _ 1x9"}
      - {series: 'steadyd_finding{instance="well", id="gpu_throttled", severity="warning", subject="GPU 3"}', values: "1x6 stale"}
    alert_rule_test:
      - alertname: SteadydGpuSlow
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, area: gpu, instance: sick, gpu: "3", uuid: u, clock: sm}
            exp_annotations:
              summary: "GPU 3 on sick is slower than its siblings, at 1.2GHz"
              runbook: docs/runbook.md#steadydgpuslow

  # The same link on an idle GPU.
  - name: SteadydPcieDegraded
    interval: 1m
    input_series:
      - {series: 'steadyd_gpu_pcie_width_lanes{instance="sick", gpu="3", uuid="u"}', values: "8x20"}
      - {series: 'steadyd_gpu_pcie_width_lanes{instance="well", gpu="3", uuid="u"}', values: "8x20"}
      - {series: 'steadyd_gpu_pcie_max_width_lanes{instance="sick", gpu="3", uuid="u"}', values: "16x20"}
      - {series: 'steadyd_gpu_pcie_max_width_lanes{instance="well", gpu="3", uuid="u"}', values: "16x20"}
      - {series: 'steadyd_gpu_pcie_generation{instance="sick", gpu="3", uuid="u"}', values: "4x20"}
      - {series: 'steadyd_gpu_pcie_generation{instance="well", gpu="3", uuid="u"}', values: "4x20"}
      - {series: 'steadyd_gpu_pcie_max_generation{instance="sick", gpu="3", uuid="u"}', values: "5x20"}
      - {series: 'steadyd_gpu_pcie_max_generation{instance="well", gpu="3", uuid="u"}', values: "5x20"}
      - {series: 'steadyd_gpu_busy_seconds_total{instance="sick", gpu="3", uuid="u"}', values: "0+55x20"}
      - {series: 'steadyd_gpu_busy_seconds_total{instance="well", gpu="3", uuid="u"}', values: "0+1x20"}
    alert_rule_test:
      - alertname: SteadydPcieDegraded
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, area: gpu, instance: sick, gpu: "3", uuid: u}
            exp_annotations:
              summary: "Under load, the PCIe link of GPU 3 on sick has 25% of its bandwidth"
              runbook: docs/runbook.md#steadydpciedegraded

  # The same counts on GPUs of two models raise no finding.
  - name: SteadydNvlinkDown
    interval: 1m
    input_series:
      - {series: 'steadyd_gpu_nvlinks{instance="sick", gpu="0", uuid="v", state="up"}', values: "18x20"}
      - {series: 'steadyd_gpu_nvlinks{instance="well", gpu="0", uuid="v", state="up"}', values: "18x20"}
      - {series: 'steadyd_gpu_nvlinks{instance="sick", gpu="3", uuid="u", state="up"}', values: "12x20"}
      - {series: 'steadyd_gpu_nvlinks{instance="well", gpu="3", uuid="u", state="up"}', values: "12x20"}
      - {series: 'steadyd_finding{instance="sick", id="link_degraded", severity="warning", subject="GPU 3"}', values: "1x60"}
    alert_rule_test:
      - alertname: SteadydNvlinkDown
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, area: gpu, instance: sick, gpu: "3", uuid: u, state: up}
            exp_annotations:
              summary: "Under load, GPU 3 on sick lacks 6 of the NVLinks that its siblings have"
              runbook: docs/runbook.md#steadydnvlinkdown
