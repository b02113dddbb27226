# In each test `sick` fires, and the `well` nodes, its nearest healthy cases, must not.
rule_files: [../daemon.yml]
tests:
  # A restart is not an outage, nor is a reboot during a hold.
  - name: SteadydDown
    interval: 1m
    external_labels: &runbook {steadyd_runbook: "https://docs.example"}
    input_series:
      - {series: 'up{instance="sick", job="steadyd"}', values: "1 0x20"}
      - {series: 'up{instance="well", job="steadyd"}', values: "1x8 0 0 1x10"}
      - {series: 'up{instance="well-held", job="steadyd"}', values: "1 0x20"}
      - {series: 'steadyd_held{instance="well-held"}', values: "1 stale"}
    alert_rule_test:
      - alertname: SteadydDown
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, area: node, instance: sick, job: steadyd}
            exp_annotations:
              summary: "steadyd on sick missed 100% of its scrapes in 5 minutes"
              runbook: docs/runbook.md#steadyddown
              runbook_url: https://docs.example#steadyddown

  # Swinging between failed and stale counts. Unsupported does not.
  - name: SteadydSourceFailed
    interval: 1m
    external_labels: *runbook
    input_series:
      - {series: 'steadyd_source_state{instance="sick", source="vmstat", state="failed"}', values: "1x5 0x20"}
      - {series: 'steadyd_source_state{instance="sick", source="vmstat", state="stale"}', values: "0x5 1x20"}
      - {series: 'steadyd_source_state{instance="well", source="ebpf", state="unsupported"}', values: "1x60"}
    alert_rule_test:
      - alertname: SteadydSourceFailed
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, area: node, instance: sick, source: vmstat}
            exp_annotations:
              summary: "The vmstat source on sick was failed or stale for 100% of 5 minutes"
              runbook: docs/runbook.md#steadydsourcefailed
              runbook_url: https://docs.example#steadydsourcefailed

  # A full disk. The others have no directory to write in, or a disk that was slow for two minutes.
  - name: SteadydSourceFailed for the history
    interval: 1m
    external_labels: *runbook
    input_series:
      - {series: 'steadyd_source_state{instance="sick", source="history", state="failed"}', values: "1x60"}
      - {series: 'steadyd_source_state{instance="well", source="history", state="unsupported"}', values: "1x60"}
      - {series: 'steadyd_source_state{instance="well-slow", source="history", state="stale"}', values: "0x9 1 1 0x9"}
    alert_rule_test:
      - alertname: SteadydSourceFailed
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, area: node, instance: sick, source: history}
            exp_annotations:
              summary: "The history source on sick was failed or stale for 100% of 5 minutes"
              runbook: docs/runbook.md#steadydsourcefailed
              runbook_url: https://docs.example#steadydsourcefailed

  # One slow answer, and a node with no GPU.
  - name: SteadydDriverSilent
    interval: 1m
    external_labels: *runbook
    input_series:
      - {series: 'steadyd_source_state{instance="sick", source="gpu", state="stale"}', values: "1x60"}
      - {series: 'steadyd_source_state{instance="well", source="gpu", state="stale"}', values: "0x3 1 0x9"}
      - {series: 'steadyd_source_state{instance="well-cpu", source="gpu", state="unsupported"}', values: "1x60"}
    alert_rule_test:
      - alertname: SteadydDriverSilent
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, area: gpu, instance: sick, source: gpu}
            exp_annotations:
              summary: "The GPU driver on sick gave no readings for 100% of 2 minutes"
              runbook: docs/runbook.md#steadyddriversilent
              runbook_url: https://docs.example#steadyddriversilent

  # One reading that fails is not the whole GPU.
  - name: SteadydGpuSilent
    interval: 1m
    external_labels: *runbook
    input_series:
      - {series: 'steadyd_gpu_reading_state{instance="sick", gpu="3", uuid="u", reading="all", state="stale"}', values: "1x60"}
      - {series: 'steadyd_gpu_reading_state{instance="well", gpu="3", uuid="u", reading="power", state="failed"}', values: "1x60"}
    alert_rule_test:
      - alertname: SteadydGpuSilent
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, area: gpu, instance: sick, gpu: "3", uuid: u}
            exp_annotations:
              summary: "GPU 3 on sick has given no readings for 5 minutes"
              runbook: docs/runbook.md#steadydgpusilent
              runbook_url: https://docs.example#steadydgpusilent
