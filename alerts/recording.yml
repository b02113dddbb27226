# What the fleet dashboard reads in place of a hundred counters on each node. Every rule keeps `job`
# and `instance`, so that the dashboard can be narrowed to some nodes. A rate of GPU seconds is a
# number of GPUs. Rules may use those above them.
groups:
  - name: steadyd-fleet
    rules:
      # In a job whose name lacks "steadyd", a target counts from the first time it answers as steadyd.
      - record: instance:steadyd_up:max
        expr: |
          max by (job, instance) (
            up{job=~".*steadyd.*"}
            or (up and on (job, instance) (steadyd_build_info or instance:steadyd_up:max))
          )

      - record: instance:steadyd_gpu_observed_seconds:rate5m
        expr: sum by (job, instance) (rate(steadyd_gpu_observed_seconds_total[5m]))

      - record: instance:steadyd_gpu_busy_seconds:rate5m
        expr: sum by (job, instance) (rate(steadyd_gpu_busy_seconds_total[5m]))

      - record: instance:steadyd_gpu_waiting_seconds:rate5m
        expr: sum by (job, instance) (rate(steadyd_gpu_waiting_seconds_total[5m]))

      # Most causes are 0 on most nodes, and leaving those out keeps queries quick.
      - record: instance_cause:steadyd_gpu_idle_seconds:rate5m
        expr: sum by (job, instance, cause) (rate(steadyd_gpu_idle_seconds_total[5m])) > 0

      # Busy time that GPUs spun for a late rank on their own node, by that rank's cause.
      - record: instance_cause:steadyd_workload_gpu_waiting_seconds:rate5m
        expr: sum by (job, instance, cause) (rate(steadyd_workload_gpu_waiting_seconds_total[5m])) > 0

      # Lost time is idle time while a workload held the GPU.
      - record: instance:steadyd_gpu_lost_seconds:rate5m
        expr: |
          sum by (job, instance) (instance_cause:steadyd_gpu_idle_seconds:rate5m{cause!="no_workload"})
          or 0 * instance:steadyd_gpu_observed_seconds:rate5m

      # Each node's leading cause, which spares the table of worst nodes from reading them all.
      - record: instance_cause:steadyd_gpu_lost_seconds:top_rate5m
        expr: topk by (job, instance) (1, instance_cause:steadyd_gpu_idle_seconds:rate5m{cause!="no_workload"})

      # A rate outlives its workload by five minutes, so the group must too. A pod's group changes
      # once its name is found: the current one wins, and topk keeps the joins below one-to-one.
      - record: instance_workload:steadyd_workload_group:info
        expr: |
          topk by (job, instance, workload) (1, max by (job, instance, workload, group) (
            steadyd_workload_info
            or on (job, instance, workload) last_over_time(steadyd_workload_info[5m])
          ))

      - record: instance_group_cause:steadyd_workload_gpu_idle_seconds:rate5m
        expr: |
          sum by (job, instance, group, cause) (
            rate(steadyd_workload_gpu_idle_seconds_total[5m])
            * on (job, instance, workload) group_left (group) instance_workload:steadyd_workload_group:info
          ) > 0

      - record: instance_group:steadyd_workload_gpu_idle_seconds:rate5m
        expr: sum without (cause) (instance_group_cause:steadyd_workload_gpu_idle_seconds:rate5m)

      - record: instance_group:steadyd_workload_gpus:count
        expr: |
          count by (job, instance, group) (max by (job, instance, group, uuid) (
            steadyd_workload_gpu_info
            * on (job, instance, workload) group_left (group) instance_workload:steadyd_workload_group:info
          ))

      # Until a policy is chosen, a difference from the default profile is only advice.
      - record: instance_setting:steadyd_setting_drifted:info
        expr: |
          max by (job, instance, setting, value, wanted) (
            steadyd_setting_info
            and on (job, instance, setting) steadyd_setting_drifted == 1
            and on (job, instance) steadyd_policy_chosen == 1
          )
