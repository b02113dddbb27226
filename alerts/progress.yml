# Runs that are hung, held up or slowed. Each alert takes the labels of steadyd_workload_info, so
# that Alertmanager can put the nodes of one run in one notification. Slurm's details are left out, so
# that an alert has the same labels from any version of the daemon. Where a rule names a finding, the
# daemon judges, from samples that Prometheus never sees, and the rule adds the figure.
groups:
  - name: steadyd-progress
    rules:
      # Workloads of the last hour that a critical finding has struck in that hour: on one of their
      # GPUs, or on what the node shares. An older finding does not explain a new hang.
      - record: instance_workload:steadyd_finding:newly_critical
        expr: |
          group by (job, instance, workload) (
              last_over_time(steadyd_workload_gpu_info[1h]) and on (instance, gpu) label_replace(
                instance_id_subject:steadyd_finding:critical unless instance_id_subject:steadyd_finding:critical offset 1h,
                "gpu", "$1", "subject", "GPU (.*)"
              )
            or
              last_over_time(steadyd_workload_info[1h]) and on (instance) (
                instance_id_subject:steadyd_finding:critical{subject!~"GPU .*"} unless instance_id_subject:steadyd_finding:critical offset 1h
              )
          )

      # A run that has just lost a GPU or a port hangs on every node, and that fault has already paged.
      # Unrelated units and cgroups can share a name, so they always page. The GPUs may spin or idle,
      # but a job that holds none wakes nobody.
      - alert: SteadydJobHung
        expr: |
          max without (account, partition, job_name, array_id) (steadyd_workload_info) * on (job, instance, workload) group_left ()
            count by (job, instance, workload) (steadyd_workload_gpu_info)
          and on (instance, workload) label_replace(steadyd_finding{id="hang"}, "workload", "$1", "subject", "(.*)")
          unless on (job, namespace, group) (
            last_over_time(steadyd_workload_info{kind!~"unit|cgroup"}[1h]) and on (instance, workload) (
              last_over_time(steadyd_workload_gpu_info[1h])
              and on (instance, uuid) (steadyd_gpu_up == 0 or steadyd_gpu_xid_unrepaired == 1)
              or instance_workload:steadyd_finding:newly_critical
            )
          )
        for: 3m
        labels: {severity: critical, area: run}
        annotations:
          summary: "Workload {{ $labels.workload }} is hung, and holds {{ $value }} of the GPUs on {{ $labels.instance }}"
          runbook: docs/runbook.md#steadydjobhung
          runbook_url: "{{ with $externalLabels.steadyd_runbook }}{{ . }}#steadydjobhung{{ end }}"

      - alert: SteadydJobProbablyHung
        expr: |
          max without (account, partition, job_name, array_id) (steadyd_workload_info) * on (job, instance, workload) group_left ()
            count by (job, instance, workload) (steadyd_workload_gpu_info)
          and on (instance, workload) label_replace(steadyd_finding{id="probable_hang"}, "workload", "$1", "subject", "(.*)")
          unless on (job, namespace, group) (
            last_over_time(steadyd_workload_info{kind!~"unit|cgroup"}[1h]) and on (instance, workload) (
              last_over_time(steadyd_workload_gpu_info[1h])
              and on (instance, uuid) (steadyd_gpu_up == 0 or steadyd_gpu_xid_unrepaired == 1)
              or instance_workload:steadyd_finding:newly_critical
            )
          )
        for: 10m
        labels: {severity: warning, area: run}
        annotations:
          summary: "Workload {{ $labels.workload }} is probably hung, and holds {{ $value }} of the GPUs on {{ $labels.instance }}"
          runbook: docs/runbook.md#steadydjobprobablyhung
          runbook_url: "{{ with $externalLabels.steadyd_runbook }}{{ . }}#steadydjobprobablyhung{{ end }}"

      # Every node has the same step time and utilization. The slow one is the one that does not wait,
      # which recording.yml works out. The second half is for a run with a node that those rules do not
      # see, such as an older daemon: the median node spins a quarter of the time, and three times as much
      # as this one's least-waiting GPU. Where GPU models differ, that would only find the weaker kind.
      - alert: SteadydSlowNode
        expr: |
          max without (account, partition, job_name, array_id) (steadyd_workload_info)
            * on (job, instance, namespace, group) group_left () instance_run:steadyd_workload_peer_wait_ratio:of_others
          and on (job, instance, workload) steadyd_workload_peer_info
          or
          (
            quantile by (job, namespace, group) (0.5,
              steadyd_workload_info * on (job, instance, workload) group_left ()
                min by (job, instance, workload) (
                  steadyd_workload_gpu_info * on (job, instance, gpu, uuid) group_left () rate(steadyd_gpu_waiting_seconds_total[5m])
                )
            ) > 0.25
          )
          > on (job, namespace, group) group_right ()
          (
            3 * max without (account, partition, job_name, array_id) (steadyd_workload_info) * on (job, instance, workload) group_left ()
              min by (job, instance, workload) (
                steadyd_workload_gpu_info * on (job, instance, gpu, uuid) group_left () rate(steadyd_gpu_waiting_seconds_total[5m])
              )
          )
          and on (job, namespace, group) (
            steadyd_workload_info and on (job, instance, workload) steadyd_workload_gpu_info
            unless on (job, instance, workload) instance_workload:steadyd_workload_peer_info:run
          )
          unless on (job, namespace, group) count by (job, namespace, group) (
            group by (job, namespace, group, name) (
              group by (job, instance, workload, name) (
                steadyd_workload_gpu_info * on (job, instance, gpu, uuid) group_left (name)
                  topk by (job, instance, gpu, uuid) (1, steadyd_gpu_info)
              ) * on (job, instance, workload) group_left (namespace, group) topk by (job, instance, workload) (1, steadyd_workload_info)
            )
          ) > 1
        for: 10m
        labels: {severity: warning, area: run}
        annotations:
          summary: "The rest of run {{ $labels.group }} waits for {{ $labels.instance }} {{ $value | humanizePercentage }} of the time"
          runbook: docs/runbook.md#steadydslownode
          runbook_url: "{{ with $externalLabels.steadyd_runbook }}{{ . }}#steadydslownode{{ end }}"

      # Within one node, where the daemon can name the rank. Uneven work has no rank to mend.
      - alert: SteadydSlowRank
        expr: |
          max without (account, partition, job_name, array_id) (steadyd_workload_info) * on (job, instance, workload) group_left ()
            count by (job, instance, workload) (steadyd_workload_gpu_info)
          and on (instance, workload) label_replace(last_over_time(steadyd_finding{id="slow_rank"}[2m]), "workload", "$1", "subject", "(.*)")
        for: 15m
        labels: {severity: warning, area: run}
        annotations:
          summary: "One slow rank holds up workload {{ $labels.workload }}, which has {{ $value }} of the GPUs on {{ $labels.instance }}"
          runbook: docs/runbook.md#steadydslowrank
          runbook_url: "{{ with $externalLabels.steadyd_runbook }}{{ . }}#steadydslowrank{{ end }}"

      # What a cause costs: the GPU time that ranks idled for it, and that their peers spun meanwhile.
      # Stall time is no guide, as prefetching may hide it or it may be a bystander's. `for` outlasts
      # the window, so that one burst cannot fire. Any job waits for storage, saves, compiles and runs
      # code of its own, so those causes count only with their findings, which leave its phases out.
      # Checkpoints may be further apart than 5 minutes, and their finding already takes two of them.
      - alert: SteadydGpuTimeLost
        expr: |
          (
            (
              (
                rate(steadyd_workload_gpu_idle_seconds_total{cause=~"compaction|reclaim|swap|memory_limit|cpu_limit|cpu_contention"}[5m])
                or rate(steadyd_workload_gpu_idle_seconds_total[5m]) and on (instance, workload, cause) label_replace(
                  label_replace(
                    last_over_time(steadyd_finding{id=~"disk_io|network_storage|compile|gc|host_code|peers", severity="warning"}[2m]),
                    "workload", "$1", "subject", "(.*)"
                  ),
                  "cause", "$1", "id", "(.*)"
                )
              ) + (rate(steadyd_workload_gpu_waiting_seconds_total[5m]) or 0 * rate(steadyd_workload_gpu_idle_seconds_total[5m]))
              or (
                rate(steadyd_workload_gpu_idle_seconds_total{cause="checkpoint"}[30m]) + (
                  rate(steadyd_workload_gpu_waiting_seconds_total{cause="checkpoint"}[30m])
                  or 0 * rate(steadyd_workload_gpu_idle_seconds_total{cause="checkpoint"}[30m])
                )
                and on (instance, workload) label_replace(
                  last_over_time(steadyd_finding{id="checkpoint", severity="warning"}[30m]),
                  "workload", "$1", "subject", "(.*)"
                )
              )
            ) / on (job, instance, workload) group_left () count by (job, instance, workload) (steadyd_workload_gpu_info)
            > 0.05
          ) * on (job, instance, workload) group_left (kind, group, user, namespace, pod, container)
            topk by (job, instance, workload) (1, steadyd_workload_info)
        for: 10m
        labels: {severity: warning, area: run}
        annotations:
          summary: "Workload {{ $labels.workload }} on {{ $labels.instance }} loses {{ $value | humanizePercentage }} of its GPU time to {{ $labels.cause }}"
          runbook: docs/runbook.md#steadydgputimelost
          runbook_url: "{{ with $externalLabels.steadyd_runbook }}{{ . }}#steadydgputimelost{{ end }}"

      # Checkpoints and evaluation idle a GPU too, but raise neither finding. What the reporter has
      # taken out of `unexplained` adds to the figure only while it has a finding of its own.
      - alert: SteadydGpuStarved
        expr: |
          max without (account, partition, job_name, array_id) (steadyd_workload_info) * on (job, instance, workload) group_left () (
            sum by (job, instance, workload) (
              (
                rate(steadyd_workload_gpu_idle_seconds_total{cause=~"input|unexplained|disk_io|network_storage"}[5m])
                or rate(steadyd_workload_gpu_idle_seconds_total[5m]) and on (instance, workload, cause) label_replace(
                  label_replace(
                    last_over_time(steadyd_finding{id=~"checkpoint|compile|gc|host_code|peers", severity="warning"}[2m]),
                    "workload", "$1", "subject", "(.*)"
                  ),
                  "cause", "$1", "id", "(.*)"
                )
              ) + (rate(steadyd_workload_gpu_waiting_seconds_total[5m]) or 0 * rate(steadyd_workload_gpu_idle_seconds_total[5m]))
            ) / count by (job, instance, workload) (steadyd_workload_gpu_info)
          ) > 0.15
          and on (instance, workload) label_replace(
            max by (instance, subject) (last_over_time(steadyd_finding{id=~"input|gpu_starved", severity="warning"}[2m])),
            "workload", "$1", "subject", "(.*)"
          )
        for: 15m
        labels: {severity: warning, area: run}
        annotations:
          summary: "The GPUs of workload {{ $labels.workload }} on {{ $labels.instance }} wait for work {{ $value | humanizePercentage }} of the time"
          runbook: docs/runbook.md#steadydgpustarved
          runbook_url: "{{ with $externalLabels.steadyd_runbook }}{{ . }}#steadydgpustarved{{ end }}"

      - alert: SteadydGpuHeldIdle
        expr: |
          max without (account, partition, job_name, array_id) (steadyd_workload_info) * on (job, instance, workload) group_left ()
            count by (job, instance, workload) (steadyd_workload_gpu_info and on (instance, uuid) steadyd_gpu_utilization_ratio == 0)
          and on (instance, workload) label_replace(steadyd_finding{id=~"gpu_held_idle|stopped"}, "workload", "$1", "subject", "(.*)")
        for: 20m
        labels: {severity: warning, area: run}
        annotations:
          summary: "Workload {{ $labels.workload }} holds {{ $value }} of the GPUs on {{ $labels.instance }} and runs nothing on them"
          runbook: docs/runbook.md#steadydgpuheldidle
          runbook_url: "{{ with $externalLabels.steadyd_runbook }}{{ . }}#steadydgpuheldidle{{ end }}"

      # Slower to fire than the causes above, which inhibit it. The ratio also rises when steps only
      # hold more work, so a finding must agree. The last two take the place of the first.
      - alert: SteadydStepRateFell
        expr: |
          max without (account, partition, job_name, array_id) (steadyd_workload_info) * on (job, instance, workload) group_left ()
            quantile by (job, instance, workload) (0.5, steadyd_step_slowdown_ratio - 1) > 0.2
          and on (instance, workload) label_replace(
            max by (instance, subject) (last_over_time(steadyd_finding{id=~"step_rate_fell|slow_rank|uneven_work"}[2m])),
            "workload", "$1", "subject", "(.*)"
          )
        for: 20m
        labels: {severity: warning, area: run}
        annotations:
          summary: "Steps of workload {{ $labels.workload }} on {{ $labels.instance }} take {{ $value | humanizePercentage }} longer than they did"
          runbook: docs/runbook.md#steadydstepratefell
          runbook_url: "{{ with $externalLabels.steadyd_runbook }}{{ . }}#steadydstepratefell{{ end }}"
