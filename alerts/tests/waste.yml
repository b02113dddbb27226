# Every figure is exact: what the daemons' counters gained, no more and no less.
rule_files: [../recording.yml]
evaluation_interval: 5m
tests:
  - name: a run's time is summed over its nodes and an owner's over its runs, and spinning is waste
    interval: 1m
    input_series:
      - {series: 'steadyd_build_info{instance="a"}', values: 1x60}
      - {series: 'steadyd_build_info{instance="b"}', values: 1x60}
      - {series: 'steadyd_workload_info{instance="a", workload="7", group="7", job_name="llm", user="ada", account="nlp"}', values: 1x60}
      - {series: 'steadyd_workload_gpu_busy_seconds_total{instance="a", workload="7"}', values: 0+60x60}
      - {series: 'steadyd_workload_gpu_idle_seconds_total{instance="a", workload="7", cause="unused"}', values: 0+420x60}
      - {series: 'steadyd_workload_gpu_idle_seconds_total{instance="a", workload="7", cause="swap"}', values: 0x60}
      - {series: 'steadyd_workload_info{instance="b", workload="7", group="7", job_name="llm", user="ada", account="nlp"}', values: 1x60}
      - {series: 'steadyd_workload_gpu_busy_seconds_total{instance="b", workload="7"}', values: 0+60x60}
      - {series: 'steadyd_workload_gpu_spinning_seconds_total{instance="b", workload="7"}', values: 0+30x60}
      # It was given a GPU, and never started a process on it.
      - {series: 'steadyd_workload_info{instance="b", workload="8", group="8", job_name="shell", user="ada", account="nlp"}', values: 1x60}
      - {series: 'steadyd_workload_gpu_busy_seconds_total{instance="b", workload="8"}', values: 0x90}
      - {series: 'steadyd_workload_gpu_idle_seconds_total{instance="b", workload="8", cause="unused"}', values: 0+60x60}
    promql_expr_test:
      - expr: sum_over_time(owner_cause:steadyd_workload_gpu_wasted_seconds:increase[2h]) / 3600
        eval_time: 60m
        exp_samples:
          - {labels: '{user="ada", account="nlp", cause="unused"}', value: 8}
          - {labels: '{user="ada", account="nlp", cause="spinning"}', value: 0.5}
      - expr: '{__name__=~"job_cause:.*|owner_cause:.*:top_increase"}'
        eval_time: 60m
        exp_samples:
          - {labels: 'job_cause:steadyd_workload_gpu_wasted_seconds:increase{cause="unused"}', value: 2400}
          - {labels: 'job_cause:steadyd_workload_gpu_wasted_seconds:increase{cause="spinning"}', value: 150}
          - {labels: 'owner_cause:steadyd_workload_gpu_wasted_seconds:top_increase{user="ada", account="nlp", cause="unused"}', value: 2400}
          - {labels: 'owner_cause:steadyd_workload_gpu_wasted_seconds:top_increase{user="ada", account="nlp", cause="spinning"}', value: 150}
      - expr: '{__name__=~"(owner|run):.*|run_cause:.*:top_increase"}'
        eval_time: 60m
        exp_samples:
          - {labels: 'owner:steadyd_workload_gpu_held_seconds:increase{user="ada", account="nlp"}', value: 3000}
          - {labels: 'owner:steadyd_workload_gpu_wasted_seconds:increase{user="ada", account="nlp"}', value: 2550}
          - {labels: 'run:steadyd_workload_gpu_held_seconds:increase{user="ada", account="nlp", group="7", job_name="llm"}', value: 2700}
          - {labels: 'run:steadyd_workload_gpu_wasted_seconds:increase{user="ada", account="nlp", group="7", job_name="llm"}', value: 2250}
          - {labels: 'run_cause:steadyd_workload_gpu_wasted_seconds:top_increase{user="ada", account="nlp", group="7", job_name="llm", cause="unused"}', value: 2100}
          - {labels: 'run:steadyd_workload_gpu_held_seconds:increase{user="ada", account="nlp", group="8", job_name="shell"}', value: 300}
          - {labels: 'run:steadyd_workload_gpu_wasted_seconds:increase{user="ada", account="nlp", group="8", job_name="shell"}', value: 300}
          - {labels: 'run_cause:steadyd_workload_gpu_wasted_seconds:top_increase{user="ada", account="nlp", group="8", job_name="shell", cause="unused"}', value: 300}

  - name: short jobs, restarts and gaps count once, and what came before the rules does not
    interval: 1m
    input_series:
      - {series: 'steadyd_build_info{instance="a"}', values: 1x90}
      # It begins and ends between two evaluations.
      - {series: 'steadyd_workload_info{instance="a", workload="short", group="short"}', values: _x6 1 1 1 stale}
      - {series: 'steadyd_workload_gpu_busy_seconds_total{instance="a", workload="short"}', values: _x6 0 0 0 stale}
      - {series: 'steadyd_workload_gpu_idle_seconds_total{instance="a", workload="short", cause="unused"}', values: _x6 40 100 130 stale}
      - {series: 'steadyd_workload_info{instance="a", workload="older", group="older"}', values: 1x90}
      - {series: 'steadyd_workload_gpu_busy_seconds_total{instance="a", workload="older"}', values: 0x90}
      - {series: 'steadyd_workload_gpu_idle_seconds_total{instance="a", workload="older", cause="unused"}', values: 90000+60x10 90600x79}
      - {series: 'steadyd_workload_info{instance="a", workload="restarted", group="restarted"}', values: 1x90}
      - {series: 'steadyd_workload_gpu_busy_seconds_total{instance="a", workload="restarted"}', values: 0x90}
      - {series: 'steadyd_workload_gpu_idle_seconds_total{instance="a", workload="restarted", cause="unused"}', values: 0+60x20 60+60x9 600x59}
      - {series: 'steadyd_build_info{instance="b"}', values: 1x10 stale _x39 1x39}
      - {series: 'steadyd_workload_info{instance="b", workload="unscraped", group="unscraped"}', values: 1x10 stale _x39 1x39}
      - {series: 'steadyd_workload_gpu_busy_seconds_total{instance="b", workload="unscraped"}', values: 0x10 stale _x39 0x39}
      - {series: 'steadyd_workload_gpu_idle_seconds_total{instance="b", workload="unscraped", cause="unused"}', values: 0+60x10 stale _x39 3060+60x39}
    promql_expr_test:
      - expr: sum_over_time(run:steadyd_workload_gpu_wasted_seconds:increase[2h])
        eval_time: 90m
        exp_samples:
          - {labels: '{group="short"}', value: 130}
          - {labels: '{group="older"}', value: 600}
          - {labels: '{group="restarted"}', value: 1800}
          - {labels: '{group="unscraped"}', value: 5400}

  - name: time goes to the names that were found late, namespaces stay apart, and an older daemon is left out
    interval: 1m
    input_series:
      - {series: 'steadyd_build_info{instance="a"}', values: 1x30}
      - {series: 'steadyd_workload_info{instance="a", workload="x", group="x"}', values: _ 1 1 1 stale}
      - {series: 'steadyd_workload_info{instance="a", workload="x", namespace="speech", group="llm"}', values: _x4 1x26}
      - {series: 'steadyd_workload_gpu_busy_seconds_total{instance="a", workload="x"}', values: _ 60+60x29}
      - {series: 'steadyd_workload_info{instance="a", workload="y", group="y"}', values: _ 1 stale}
      - {series: 'steadyd_workload_info{instance="a", workload="y", namespace="vision", group="llm"}', values: _ _ 1 1 stale}
      - {series: 'steadyd_workload_gpu_busy_seconds_total{instance="a", workload="y"}', values: _ 60 120 180 stale}
      - {series: 'steadyd_build_info{instance="old"}', values: 1x30}
      - {series: 'steadyd_workload_info{instance="old", workload="z", group="z"}', values: 1x30}
      - {series: 'steadyd_workload_gpu_idle_seconds_total{instance="old", workload="z", cause="input"}', values: 0+6x30}
    promql_expr_test:
      - expr: sum_over_time(run:steadyd_workload_gpu_held_seconds:increase[2h])
        eval_time: 30m
        exp_samples:
          - {labels: '{namespace="speech", group="llm"}', value: 1800}
          - {labels: '{namespace="vision", group="llm"}', value: 180}
