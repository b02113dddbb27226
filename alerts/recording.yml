# What the dashboards and SteadydSlowNode read. A `run` is a job, a namespace and a group. Rules may
# use those above them in their group.
groups:
  # In place of a hundred counters on each node. Every rule keeps `job` and `instance`, so that the
  # Fleet dashboard can be narrowed to some nodes. A rate of GPU seconds is a number of GPUs.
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
      - record: instance_workload:steadyd_workload_run:info
        expr: |
          topk by (job, instance, workload) (1, max by (job, instance, workload, namespace, group) (
            steadyd_workload_info
            or on (job, instance, workload) last_over_time(steadyd_workload_info[5m])
          ))

      - record: instance_run_cause:steadyd_workload_gpu_idle_seconds:rate5m
        expr: |
          sum by (job, instance, namespace, group, cause) (
            rate(steadyd_workload_gpu_idle_seconds_total[5m])
            * on (job, instance, workload) group_left (namespace, group) instance_workload:steadyd_workload_run:info
          ) > 0

      - record: instance_run:steadyd_workload_gpu_idle_seconds:rate5m
        expr: sum without (cause) (instance_run_cause:steadyd_workload_gpu_idle_seconds:rate5m)

      # Idle time includes that of GPUs that a run was given and does not use, so their number does too.
      - record: instance_run:steadyd_workload_gpus:count
        expr: |
          count by (job, instance, namespace, group) (max by (job, instance, namespace, group, uuid) (
            (steadyd_workload_gpu_info or steadyd_workload_gpu_allocated_info)
            * on (job, instance, workload) group_left (namespace, group) instance_workload:steadyd_workload_run:info
          ))

      # The same four without the namespace, for the queries of others that use these names.
      - record: instance_workload:steadyd_workload_group:info
        expr: max without (namespace) (instance_workload:steadyd_workload_run:info)

      - record: instance_group_cause:steadyd_workload_gpu_idle_seconds:rate5m
        expr: sum without (namespace) (instance_run_cause:steadyd_workload_gpu_idle_seconds:rate5m)

      - record: instance_group:steadyd_workload_gpu_idle_seconds:rate5m
        expr: sum without (namespace) (instance_run:steadyd_workload_gpu_idle_seconds:rate5m)

      - record: instance_group:steadyd_workload_gpus:count
        expr: sum without (namespace) (instance_run:steadyd_workload_gpus:count)

      # Until a policy is chosen, a difference from the default profile is only advice.
      - record: instance_setting:steadyd_setting_drifted:info
        expr: |
          max by (job, instance, setting, value, wanted) (
            steadyd_setting_info
            and on (job, instance, setting) steadyd_setting_drifted == 1
            and on (job, instance) steadyd_policy_chosen == 1
          )

  # Which node the rest of its run waits for, by the reasoning in docs/fleet.md. The last rule is the
  # answer. Several pods of a run can share a node, which is then judged by the one that waits least.
  - name: steadyd-slow-node
    rules:
      - record: instance_workload:steadyd_workload_peer_info:told
        expr: |
          topk by (job, instance, workload) (1, group by (job, instance, workload, kind, namespace, group, hardware, work) (
            steadyd_workload_peer_info * on (job, instance, workload) group_left (kind, namespace, group)
              topk by (job, instance, workload) (1, steadyd_workload_info)
          ))

      # If one node cannot tell that its work is the same, none can. They are still compared.
      - record: instance_workload:steadyd_workload_peer_info:run
        expr: |
          label_replace(
            instance_workload:steadyd_workload_peer_info:told{work="same"}
            and on (job, namespace, group) instance_workload:steadyd_workload_peer_info:told{work="unknown"},
            "work", "unknown", "", ""
          )
          or on (job, instance, workload) instance_workload:steadyd_workload_peer_info:told

      # Nodes with one kind of hardware and of work. Only those have equals.
      - record: instance_run:steadyd_workload_peer_info:uniform
        expr: |
          group without (workload, kind) (instance_workload:steadyd_workload_peer_info:run{work!="stages"})
          and on (job, instance, namespace, group)
            count without (hardware, work) (group without (workload, kind) (instance_workload:steadyd_workload_peer_info:run)) == 1

      # Each node's readings, by run.
      - record: instance_run_basis:steadyd_workload_peer_wait_ratio:avg5m
        expr: |
          min by (job, instance, namespace, group, basis) (
            avg_over_time(steadyd_workload_peer_wait_ratio[5m])
            * on (job, instance, workload) group_left (namespace, group) instance_workload:steadyd_workload_peer_info:run
          )

      - record: instance_run:steadyd_workload_watched_seconds:min
        expr: |
          min by (job, instance, namespace, group) (
            steadyd_workload_watched_seconds
            * on (job, instance, workload) group_left (namespace, group) instance_workload:steadyd_workload_peer_info:run
          )

      - record: instance_run_sign:steadyd_workload_gpu_intensity_ratio:avg5m
        expr: |
          max by (job, instance, namespace, group, hardware, work, sign) (
            (avg_over_time(steadyd_workload_gpu_intensity_ratio[5m]) > 0 and steadyd_workload_gpu_intensity_ratio)
            * on (job, instance, workload) group_left (namespace, group, hardware, work) instance_workload:steadyd_workload_peer_info:run
          )

      - record: instance_run:steadyd_workload_gpu_held_back_ratio:avg5m
        expr: |
          max by (job, instance, namespace, group, hardware, work) (
            avg_over_time(steadyd_workload_gpu_held_back_ratio[5m])
            * on (job, instance, workload) group_left (namespace, group, hardware, work) instance_workload:steadyd_workload_peer_info:run
          )

      - record: instance_run:steadyd_workload_gpu_memory_bytes:max
        expr: |
          max by (job, instance, namespace, group, hardware, work) (
            steadyd_workload_gpu_memory_bytes
            * on (job, instance, workload) group_left (namespace, group, hardware, work) instance_workload:steadyd_workload_peer_info:run
          )

      # Of the rank that saves most, and 0 without a reporter.
      - record: instance_run:steadyd_trainer_seconds:checkpoint_rate5m
        expr: |
          max by (job, instance, namespace, group) (
            rate(steadyd_trainer_seconds_total{activity="checkpoint"}[5m])
            * on (job, instance, workload) group_left (namespace, group) instance_workload:steadyd_workload_peer_info:run
            or 0 * instance_workload:steadyd_workload_peer_info:run
          )

      # Runs whose waiting comes in bursts: its mean over time is more than twice its median.
      - record: run_basis:steadyd_workload_peer_wait_ratio:bursts
        expr: |
          avg by (job, namespace, group, basis) (
            (avg_over_time(steadyd_workload_peer_wait_ratio[5m]) - 2 * quantile_over_time(0.5, steadyd_workload_peer_wait_ratio[5m]))
            * on (job, instance, workload) group_left (namespace, group) instance_workload:steadyd_workload_peer_info:run
          ) > 0.02

      # Three measures of waiting. A cohort is the nodes that may be compared by one of them: those
      # whose labels differ only in `instance`.
      #   past       The fall from a node's own best. Any nodes compare, if watched about as long.
      #   intensity  The gap to the hardest-working equal, for a node that was slow from the start.
      #   seen       Plain waiting, among equals.
      # Unrelated units and cgroups can share a name, so only plain waiting counts for them.
      - record: instance_cohort:steadyd_workload_peer_wait_ratio:compared
        expr: |
          (
              instance_run_basis:steadyd_workload_peer_wait_ratio:avg5m{basis="past"} and on (job, instance, namespace, group) (
                instance_run:steadyd_workload_watched_seconds:min >= ignoring (instance) group_left () 0.95 * (
                  max without (instance) (instance_run:steadyd_workload_watched_seconds:min)
                  and count without (instance) (instance_run:steadyd_workload_watched_seconds:min) == 2
                  or quantile without (instance) (0.5, instance_run:steadyd_workload_watched_seconds:min)
                ) - 10
              )
            or
              label_replace(
                1 - instance_run_sign:steadyd_workload_gpu_intensity_ratio:avg5m
                / ignoring (instance) group_left () max without (instance) (instance_run_sign:steadyd_workload_gpu_intensity_ratio:avg5m),
                "basis", "intensity", "", ""
              ) and on (job, instance, namespace, group) instance_run:steadyd_workload_peer_info:uniform
          )
          unless on (job, namespace, group) instance_workload:steadyd_workload_peer_info:run{kind=~"unit|cgroup"}
          or
            instance_run_basis:steadyd_workload_peer_wait_ratio:avg5m{basis="seen"}
            * on (job, instance, namespace, group) group_left (hardware, work) instance_run:steadyd_workload_peer_info:uniform

      # What the others wait: the median, or the longer wait of two.
      - record: cohort:steadyd_workload_peer_wait_ratio:typical
        expr: |
          max without (instance) (instance_cohort:steadyd_workload_peer_wait_ratio:compared)
          and count without (instance) (instance_cohort:steadyd_workload_peer_wait_ratio:compared) == 2
          or quantile without (instance) (0.5, instance_cohort:steadyd_workload_peer_wait_ratio:compared)

      # A node that waits far less. From here on, the value is the others' wait.
      - record: instance_cohort:steadyd_workload_peer_wait_ratio:outlier
        expr: |
          cohort:steadyd_workload_peer_wait_ratio:typical >= ignoring (instance) group_right () instance_cohort:steadyd_workload_peer_wait_ratio:compared + 0.08
          and
          cohort:steadyd_workload_peer_wait_ratio:typical >= ignoring (instance) group_right () instance_cohort:steadyd_workload_peer_wait_ratio:compared * 3

      - record: instance_cohort:steadyd_workload_peer_wait_ratio:rest
        expr: instance_cohort:steadyd_workload_peer_wait_ratio:compared unless instance_cohort:steadyd_workload_peer_wait_ratio:outlier

      # Those who wait for one node wait alike: within half of their gap to it. Pipeline stages do not.
      - record: instance_cohort:steadyd_workload_peer_wait_ratio:lone
        expr: |
          instance_cohort:steadyd_workload_peer_wait_ratio:outlier
          and ignoring (instance) count without (instance) (instance_cohort:steadyd_workload_peer_wait_ratio:outlier) == 1
          and (
            (instance_cohort:steadyd_workload_peer_wait_ratio:outlier - instance_cohort:steadyd_workload_peer_wait_ratio:compared) / 2
            >= ignoring (instance) group_left ()
            max without (instance) (instance_cohort:steadyd_workload_peer_wait_ratio:rest)
              - min without (instance) (instance_cohort:steadyd_workload_peer_wait_ratio:rest)
          )

      # GPU memory within a tenth of the others' is a sign of the same part of the model.
      - record: instance_cohort:steadyd_workload_peer_wait_ratio:lone_and_alike
        expr: |
          instance_cohort:steadyd_workload_peer_wait_ratio:lone and on (job, instance, namespace, group) abs(
            instance_run:steadyd_workload_gpu_memory_bytes:max / ignoring (instance) group_left () quantile without (instance) (0.5,
              instance_run:steadyd_workload_gpu_memory_bytes:max
              unless on (job, instance, namespace, group) instance_cohort:steadyd_workload_peer_wait_ratio:lone
            ) - 1
          ) <= 0.1

      # The outliers are one node, or fewer than half. When one of two equal nodes recovers, its activity
      # falls and its peer's does not, so the peer must also be seen to work harder.
      - record: instance_cohort:steadyd_workload_peer_wait_ratio:named
        labels: {basis: past}
        expr: |
          instance_cohort:steadyd_workload_peer_wait_ratio:outlier{basis="past"}
          and ignoring (instance) (
            count without (instance) (instance_cohort:steadyd_workload_peer_wait_ratio:outlier) == 1
            or count without (instance) (instance_cohort:steadyd_workload_peer_wait_ratio:outlier)
              < count without (instance) (instance_cohort:steadyd_workload_peer_wait_ratio:rest)
          )
          unless on (job, instance, namespace, group) (
            instance_workload:steadyd_workload_peer_info:run
            and on (job, namespace, group) count without (instance) (instance_cohort:steadyd_workload_peer_wait_ratio:compared{basis="past"}) == 2
            and on (job, namespace, group) count without (hardware) (group by (job, namespace, group, hardware) (instance_workload:steadyd_workload_peer_info:run)) == 1
            unless on (job, instance, namespace, group) instance_run_sign:steadyd_workload_gpu_intensity_ratio:avg5m
              >= on (job, namespace, group, sign) group_left () 1.04 * min by (job, namespace, group, sign) (instance_run_sign:steadyd_workload_gpu_intensity_ratio:avg5m)
          )

      # The run does not wait for a node that itself waits for another, such as one of a weaker kind.
      # Units and cgroups must wait a quarter of the time to be taken for one run.
      - record: instance_cohort:steadyd_workload_peer_wait_ratio:named
        labels: {basis: seen}
        expr: |
          (
            instance_cohort:steadyd_workload_peer_wait_ratio:lone{basis="seen", work!="unknown"}
            or instance_cohort:steadyd_workload_peer_wait_ratio:lone_and_alike{basis="seen"}
          )
          and on (job, instance, namespace, group) (
            instance_run_basis:steadyd_workload_peer_wait_ratio:avg5m{basis="seen"} <= ignoring (instance) group_left ()
              min without (instance) (instance_run_basis:steadyd_workload_peer_wait_ratio:avg5m{basis="seen"}) + 0.04
          )
          unless (
            instance_cohort:steadyd_workload_peer_wait_ratio:lone <= 0.25
            and on (job, namespace, group) instance_workload:steadyd_workload_peer_info:run{kind=~"unit|cgroup"}
          )

      # Working harder may only be having more work. It takes a reason, or proof that the work is the
      # same. Power is no proof, as it differs from chip to chip.
      - record: instance_cohort:steadyd_workload_peer_wait_ratio:named
        labels: {basis: intensity}
        expr: |
          instance_cohort:steadyd_workload_peer_wait_ratio:lone{basis="intensity"} and on (job, instance, namespace, group) (
            instance_run:steadyd_workload_gpu_held_back_ratio:avg5m >= ignoring (instance) group_left () 0.08 + quantile without (instance) (0.5,
              instance_run:steadyd_workload_gpu_held_back_ratio:avg5m
              unless on (job, instance, namespace, group) instance_cohort:steadyd_workload_peer_wait_ratio:lone
            )
          )
          or instance_cohort:steadyd_workload_peer_wait_ratio:lone_and_alike{basis="intensity", work="same", sign!="power"}

      - record: instance_run:steadyd_workload_peer_wait_ratio:suspect
        expr: max by (job, instance, namespace, group) (instance_cohort:steadyd_workload_peer_wait_ratio:named)

      # The share of the time that the others wait for a slow node. A suspect is not slow if most of
      # that is its saving of the run's checkpoints. With no reporter to say so, a save is a burst of
      # waiting for a node whose GPUs are idle for storage, or for no known reason.
      - record: instance_run:steadyd_workload_peer_wait_ratio:of_others
        expr: |
          instance_run:steadyd_workload_peer_wait_ratio:suspect >= 2 * (
            instance_run:steadyd_trainer_seconds:checkpoint_rate5m
            - ignoring (instance) group_left () min without (instance) (instance_run:steadyd_trainer_seconds:checkpoint_rate5m)
          )
          unless (
            instance_run:steadyd_workload_peer_wait_ratio:suspect
              < 2 * sum without (cause) (instance_run_cause:steadyd_workload_gpu_idle_seconds:rate5m{cause=~"disk_io|network_storage|unexplained"})
            and on (job, namespace, group) run_basis:steadyd_workload_peer_wait_ratio:bursts
          )

  # GPU seconds held and wasted, by run and by owner, for the Waste dashboard. Each sample is what was
  # added since the one before, so sum_over_time() gives the total of any range. increase() would
  # guess at both ends of a short job. The 15m windows must be longer than the interval.
  - name: steadyd-waste
    interval: 5m
    rules:
      # Spinning is a part of busy time. Older daemons count neither, and would seem to waste all.
      - record: instance_workload_cause:steadyd_workload_gpu_seconds:last
        expr: |
          (
            last_over_time(steadyd_workload_gpu_idle_seconds_total[15m])
            or label_replace(last_over_time(steadyd_workload_gpu_busy_seconds_total[15m]), "cause", "busy", "", "")
            or label_replace(last_over_time(steadyd_workload_gpu_spinning_seconds_total[15m]), "cause", "spinning", "", "")
          ) > 0
          and on (job, instance, workload) last_over_time(steadyd_workload_gpu_busy_seconds_total[15m])

      - record: instance:steadyd_build_info:counted
        expr: group by (job, instance) (last_over_time(steadyd_build_info[15m]))

      # Names can be found late: the current ones win, or the longest held if the workload has ended.
      - record: instance_workload:steadyd_workload_info:owner
        expr: |
          group by (job, instance, workload, namespace, group, job_name, user, account) (
            topk by (job, instance, workload) (1,
              steadyd_workload_info or on (job, instance, workload) count_over_time(steadyd_workload_info[15m])
            )
          )

      # A counter that is new or fell began at 0. On a node that was not counted before, it may be old.
      - record: run_cause:steadyd_workload_gpu_seconds:increase
        expr: |
          sum by (job, namespace, group, job_name, user, account, cause) (
            (
              instance_workload_cause:steadyd_workload_gpu_seconds:last
                - last_over_time(instance_workload_cause:steadyd_workload_gpu_seconds:last[1d] offset 1s) >= 0
              or instance_workload_cause:steadyd_workload_gpu_seconds:last
                and on (job, instance) last_over_time(instance:steadyd_build_info:counted[1d] offset 1s)
            )
            * on (job, instance, workload) group_left (namespace, group, job_name, user, account) instance_workload:steadyd_workload_info:owner
          ) > 0

      - record: run:steadyd_workload_gpu_held_seconds:increase
        expr: sum without (cause) (run_cause:steadyd_workload_gpu_seconds:increase{cause!="spinning"})

      - record: run:steadyd_workload_gpu_wasted_seconds:increase
        expr: sum without (cause) (run_cause:steadyd_workload_gpu_seconds:increase{cause!="busy"})

      # Each run's leading cause, which spares the table of worst runs from reading them all.
      - record: run_cause:steadyd_workload_gpu_wasted_seconds:top_increase
        expr: topk without (cause) (1, run_cause:steadyd_workload_gpu_seconds:increase{cause!="busy"})

      # An owner is a user, an account and a namespace. Unlike runs, they do not pile up over a week.
      - record: owner:steadyd_workload_gpu_held_seconds:increase
        expr: sum without (group, job_name) (run:steadyd_workload_gpu_held_seconds:increase)

      - record: owner:steadyd_workload_gpu_wasted_seconds:increase
        expr: sum without (group, job_name) (run:steadyd_workload_gpu_wasted_seconds:increase)

      - record: owner_cause:steadyd_workload_gpu_wasted_seconds:increase
        expr: sum without (group, job_name) (run_cause:steadyd_workload_gpu_seconds:increase{cause!="busy"})

      # A week of every owner's every cause is slow to read. These two are for the panels about everyone.
      - record: owner_cause:steadyd_workload_gpu_wasted_seconds:top_increase
        expr: topk without (cause) (3, owner_cause:steadyd_workload_gpu_wasted_seconds:increase)

      - record: job_cause:steadyd_workload_gpu_wasted_seconds:increase
        expr: sum by (job, cause) (owner_cause:steadyd_workload_gpu_wasted_seconds:increase)
