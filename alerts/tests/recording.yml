rule_files: [../recording.yml]
evaluation_interval: 1m
tests:
  - name: GPU time is summed by node, and an unused GPU is not a loss
    interval: 1m
    input_series:
      - {series: 'steadyd_gpu_observed_seconds_total{instance="a", gpu="0"}', values: 0+60x10}
      - {series: 'steadyd_gpu_observed_seconds_total{instance="a", gpu="1"}', values: 0+60x10}
      - {series: 'steadyd_gpu_busy_seconds_total{instance="a", gpu="0"}', values: 0+45x10}
      - {series: 'steadyd_gpu_waiting_seconds_total{instance="a", gpu="0"}', values: 0+30x10}
      - {series: 'steadyd_gpu_idle_seconds_total{instance="a", gpu="0", cause="input"}', values: 0+15x10}
      - {series: 'steadyd_gpu_idle_seconds_total{instance="a", gpu="0", cause="swap"}', values: 0+0x10}
      - {series: 'steadyd_gpu_idle_seconds_total{instance="a", gpu="1", cause="no_workload"}', values: 0+60x10}
      - {series: 'steadyd_gpu_observed_seconds_total{instance="b", gpu="0"}', values: 0+60x10}
    promql_expr_test:
      - expr: '{__name__=~"instance.*:steadyd_gpu_.*"}'
        eval_time: 10m
        exp_samples:
          - {labels: 'instance:steadyd_gpu_observed_seconds:rate5m{instance="a"}', value: 2}
          - {labels: 'instance:steadyd_gpu_busy_seconds:rate5m{instance="a"}', value: 0.75}
          - {labels: 'instance:steadyd_gpu_waiting_seconds:rate5m{instance="a"}', value: 0.5}
          - {labels: 'instance:steadyd_gpu_lost_seconds:rate5m{instance="a"}', value: 0.25}
          - {labels: 'instance_cause:steadyd_gpu_idle_seconds:rate5m{instance="a", cause="input"}', value: 0.25}
          - {labels: 'instance_cause:steadyd_gpu_idle_seconds:rate5m{instance="a", cause="no_workload"}', value: 1}
          - {labels: 'instance_cause:steadyd_gpu_lost_seconds:top_rate5m{instance="a", cause="input"}', value: 0.25}
          - {labels: 'instance:steadyd_gpu_observed_seconds:rate5m{instance="b"}', value: 1}
          - {labels: 'instance:steadyd_gpu_lost_seconds:rate5m{instance="b"}', value: 0}

  - name: waiting for a late rank is summed over a node's workloads, by that rank's cause
    interval: 1m
    input_series:
      - {series: 'steadyd_workload_gpu_waiting_seconds_total{instance="a", workload="7", cause="network_storage"}', values: 0+90x10}
      - {series: 'steadyd_workload_gpu_waiting_seconds_total{instance="a", workload="8", cause="network_storage"}', values: 0+30x10}
      - {series: 'steadyd_workload_gpu_waiting_seconds_total{instance="a", workload="7", cause="swap"}', values: 0+0x10}
    promql_expr_test:
      - expr: instance_cause:steadyd_workload_gpu_waiting_seconds:rate5m + 0
        eval_time: 10m
        exp_samples:
          - {labels: '{instance="a", cause="network_storage"}', value: 2}

  - name: a pod's time goes to its current group, and still does just after it ends
    interval: 1m
    input_series:
      - {series: 'steadyd_workload_info{instance="a", workload="uid", group="uid"}', values: 1 1 1 stale}
      - {series: 'steadyd_workload_info{instance="a", workload="uid", group="llm"}', values: _ _ _ 1x7 stale}
      - {series: 'steadyd_workload_gpu_info{instance="a", workload="uid", uuid="x"}', values: 1x10 stale}
      - {series: 'steadyd_workload_gpu_info{instance="a", workload="uid", uuid="y"}', values: 1x10 stale}
      - {series: 'steadyd_workload_gpu_idle_seconds_total{instance="a", workload="uid", cause="input"}', values: 0+30x10 stale}
      - {series: 'steadyd_workload_gpu_idle_seconds_total{instance="a", workload="uid", cause="swap"}', values: 0+0x10 stale}
    promql_expr_test:
      - expr: instance_group:steadyd_workload_gpus:count
        eval_time: 4m
        exp_samples:
          - {labels: 'instance_group:steadyd_workload_gpus:count{instance="a", group="llm"}', value: 2}
      - expr: instance_group_cause:steadyd_workload_gpu_idle_seconds:rate5m + 0
        eval_time: 10m
        exp_samples:
          - {labels: '{instance="a", group="llm", cause="input"}', value: 0.5}
      - expr: instance_group:steadyd_workload_gpu_idle_seconds:rate5m + 0
        eval_time: 10m
        exp_samples:
          - {labels: '{instance="a", group="llm"}', value: 0.5}
      - expr: count by (group) (instance_group_cause:steadyd_workload_gpu_idle_seconds:rate5m)
        eval_time: 12m
        exp_samples:
          - {labels: '{group="llm"}', value: 1}
      - expr: '{__name__=~"instance_(group|run).*|.*:steadyd_workload_(group|run):info"}'
        eval_time: 17m
        exp_samples: []

  - name: runs of one name in two namespaces are two runs, and a run holds the GPUs that it does not use
    interval: 1m
    input_series:
      - {series: 'steadyd_workload_info{instance="a", workload="x", namespace="speech", group="llm"}', values: 1x10}
      - {series: 'steadyd_workload_gpu_info{instance="a", workload="x", gpu="0", uuid="0"}', values: 1x10}
      - {series: 'steadyd_workload_gpu_allocated_info{instance="a", workload="x", gpu="0", uuid="0"}', values: 1x10}
      - {series: 'steadyd_workload_gpu_allocated_info{instance="a", workload="x", gpu="1", uuid="1"}', values: 1x10}
      - {series: 'steadyd_workload_gpu_idle_seconds_total{instance="a", workload="x", cause="unused"}', values: 0+60x10}
      - {series: 'steadyd_workload_info{instance="a", workload="y", namespace="vision", group="llm"}', values: 1x10}
      - {series: 'steadyd_workload_gpu_info{instance="a", workload="y", gpu="2", uuid="2"}', values: 1x10}
      - {series: 'steadyd_workload_gpu_idle_seconds_total{instance="a", workload="y", cause="input"}', values: 0+15x10}
    promql_expr_test:
      - expr: '{__name__=~"instance_(run|group):.*"}'
        eval_time: 10m
        exp_samples:
          - {labels: 'instance_run:steadyd_workload_gpus:count{instance="a", namespace="speech", group="llm"}', value: 2}
          - {labels: 'instance_run:steadyd_workload_gpus:count{instance="a", namespace="vision", group="llm"}', value: 1}
          - {labels: 'instance_run:steadyd_workload_gpu_idle_seconds:rate5m{instance="a", namespace="speech", group="llm"}', value: 1}
          - {labels: 'instance_run:steadyd_workload_gpu_idle_seconds:rate5m{instance="a", namespace="vision", group="llm"}', value: 0.25}
          - {labels: 'instance_group:steadyd_workload_gpus:count{instance="a", group="llm"}', value: 3}
          - {labels: 'instance_group:steadyd_workload_gpu_idle_seconds:rate5m{instance="a", group="llm"}', value: 1.25}

  - name: drift counts only under a chosen policy
    interval: 1m
    input_series:
      - {series: 'steadyd_policy_chosen{instance="a"}', values: 1x2}
      - {series: 'steadyd_setting_drifted{instance="a", setting="swap"}', values: 1x2}
      - {series: 'steadyd_setting_info{instance="a", setting="swap", value="on", wanted="off"}', values: 1x2}
      - {series: 'steadyd_setting_drifted{instance="a", setting="thp.defrag"}', values: 0x2}
      - {series: 'steadyd_setting_info{instance="a", setting="thp.defrag", value="never", wanted="never"}', values: 1x2}
      - {series: 'steadyd_policy_chosen{instance="b"}', values: 0x2}
      - {series: 'steadyd_setting_drifted{instance="b", setting="swap"}', values: 1x2}
      - {series: 'steadyd_setting_info{instance="b", setting="swap", value="on", wanted="off"}', values: 1x2}
    promql_expr_test:
      - expr: instance_setting:steadyd_setting_drifted:info + 0
        eval_time: 2m
        exp_samples:
          - {labels: '{instance="a", setting="swap", value="on", wanted="off"}', value: 1}

  - name: a node stays down under any job name, and other exporters are left out
    interval: 1m
    input_series:
      - {series: 'up{job="steadyd", instance="never-up"}', values: 0x20}
      - {series: 'up{job="pods", instance="went-down"}', values: 1 1 0x18}
      - {series: 'steadyd_build_info{job="pods", instance="went-down"}', values: 1 1 stale}
      - {series: 'up{job="pods", instance="other"}', values: 0x20}
    promql_expr_test:
      - expr: instance:steadyd_up:max
        eval_time: 20m
        exp_samples:
          - {labels: 'instance:steadyd_up:max{job="steadyd", instance="never-up"}', value: 0}
          - {labels: 'instance:steadyd_up:max{job="pods", instance="went-down"}', value: 0}
