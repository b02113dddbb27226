# dcgm-exporter's default metrics, in its units and with its labels, made from steadyd's.
# Load this file only if something asks for those names. docs/dcgm.md says what has no equal.
#
# A series that has changed its labels can linger for 5 minutes, as after a restart of Prometheus.
# So the right side of each join is cut down to one series: the newest, by `topk` of `timestamp`,
# or for a reading the `max`. Rules use those above them.
groups:
  - name: steadyd-dcgm-exporter
    rules:
      # The labels of each pod and Slurm job. Queries for dcgm-exporter name a pod by `pod` or by
      # `exported_pod`, as its scrape did or did not honour labels, so both are given. The `unless`
      # keeps a scrape's name for steadyd's own pod from standing in for a name that is unknown.
      - record: workload:dcgm_labels:info
        expr: |
          group by (job, instance, workload, namespace, pod, container, exported_namespace, exported_pod, exported_container) (
            label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(
              topk by (job, instance, workload) (1, timestamp(steadyd_workload_info{kind="kubernetes"})),
              "namespace", "$1", "exported_namespace", "(.+)"),
              "pod", "$1", "exported_pod", "(.+)"),
              "container", "$1", "exported_container", "(.+)"),
              "exported_namespace", "$1", "namespace", "(.+)"),
              "exported_pod", "$1", "pod", "(.+)"),
              "exported_container", "$1", "container", "(.+)")
            unless on (job, instance, namespace, pod) steadyd_build_info
          )
          or group by (job, instance, workload, hpc_job) (
            label_replace(steadyd_workload_info{kind="slurm"}, "hpc_job", "$1", "workload", "(.+)")
          )

      # The workload that was given a GPU or, where none is known, that computes on it. A reading is
      # the whole GPU's, so one that is shared or under MIG has no owner.
      - record: gpu:dcgm_owner:info
        expr: |
          group by (job, instance, uuid, workload) (
            steadyd_workload_gpu_allocated_info or on (job, instance, uuid) steadyd_workload_gpu_info
          )
          * on (job, instance, workload) group_left (namespace, pod, container, exported_namespace, exported_pod, exported_container, hpc_job)
            topk by (job, instance, workload) (1, timestamp(workload:dcgm_labels:info)) ^ 0
          and on (job, instance, uuid) count by (job, instance, uuid) (
            group by (job, instance, uuid, workload) (
              steadyd_workload_gpu_allocated_info or on (job, instance, uuid) steadyd_workload_gpu_info
            )
          ) == 1
          unless on (job, instance, uuid) steadyd_gpu_mig_enabled == 1

      # NVML writes 0000:3b:00.0 as 00000000:3B:00.0. PromQL has no upper case, so each letter is
      # replaced twice. An address with a letter left after that gets no label.
      - record: gpu:dcgm_pci_bus_id:info
        expr: |
          group by (job, instance, uuid, pci_bus_id) (
            label_replace(
              label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(
              label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(
                topk by (job, instance, uuid) (1, timestamp(steadyd_gpu_info)),
                "pci_address", "${1}A$2", "pci_address", "(.*)a(.*)"),
                "pci_address", "${1}A$2", "pci_address", "(.*)a(.*)"),
                "pci_address", "${1}B$2", "pci_address", "(.*)b(.*)"),
                "pci_address", "${1}B$2", "pci_address", "(.*)b(.*)"),
                "pci_address", "${1}C$2", "pci_address", "(.*)c(.*)"),
                "pci_address", "${1}C$2", "pci_address", "(.*)c(.*)"),
                "pci_address", "${1}D$2", "pci_address", "(.*)d(.*)"),
                "pci_address", "${1}D$2", "pci_address", "(.*)d(.*)"),
                "pci_address", "${1}E$2", "pci_address", "(.*)e(.*)"),
                "pci_address", "${1}E$2", "pci_address", "(.*)e(.*)"),
                "pci_address", "${1}F$2", "pci_address", "(.*)f(.*)"),
                "pci_address", "${1}F$2", "pci_address", "(.*)f(.*)"),
              "pci_bus_id", "0000$1", "pci_address", "([0-9A-F]{4}:[0-9A-F:.]+)")
          )

      # Every label of a GPU's series. dcgm-exporter makes `device` from the index, not from the
      # minor number. A GPU that a real dcgm-exporter reports is left to it, or sums would double.
      - record: gpu:dcgm_labels:info
        expr: |
          group without (name, pci_address, minor, driver_version, cuda_version, namespace, pod, container) (
            label_replace(label_replace(label_replace(label_replace(
            label_replace(label_replace(label_replace(label_replace(
              topk by (job, instance, uuid) (1, timestamp(steadyd_gpu_info)),
              "UUID", "$1", "uuid", "(.+)"),
              "device", "nvidia$1", "gpu", "(.+)"),
              "modelName", "$1", "name", "(.+)"),
              "DCGM_FI_DRIVER_VERSION", "$1", "driver_version", "(.+)"),
              "Hostname", "$1", "instance", "(.+?)(:[0-9]+)?"),
              "Hostname", "$1", "node", "(.+)"),
              "hostname", "$1", "Hostname", "(.+)"),
              "recorded_from", "steadyd", "", "")
          )
          * on (job, instance, uuid) group_left (pci_bus_id)
            topk by (job, instance, uuid) (1, timestamp(gpu:dcgm_pci_bus_id:info)) ^ 0
          * on (job, instance, uuid) group_left (namespace, pod, container, exported_namespace, exported_pod, exported_container, hpc_job) (
            topk by (job, instance, uuid) (1, timestamp(gpu:dcgm_owner:info)) ^ 0
            or on (job, instance, uuid) group by (job, instance, uuid) (steadyd_gpu_info)
          )
          unless on (UUID) (
            DCGM_FI_DEV_GPU_TEMP{recorded_from!="steadyd"} or DCGM_FI_DEV_GPU_UTIL{recorded_from!="steadyd"}
          )

      - record: DCGM_FI_DEV_SM_CLOCK
        expr: |
          max without (uuid) (gpu:dcgm_labels:info * on (job, instance, uuid) group_left
            max by (job, instance, uuid) (steadyd_gpu_clock_hertz{clock="sm"} / 1e6))

      - record: DCGM_FI_DEV_MEM_CLOCK
        expr: |
          max without (uuid) (gpu:dcgm_labels:info * on (job, instance, uuid) group_left
            max by (job, instance, uuid) (steadyd_gpu_clock_hertz{clock="memory"} / 1e6))

      - record: DCGM_FI_DEV_MEMORY_TEMP
        expr: |
          max without (uuid) (gpu:dcgm_labels:info * on (job, instance, uuid) group_left
            max by (job, instance, uuid) (steadyd_gpu_memory_temperature_celsius))

      - record: DCGM_FI_DEV_GPU_TEMP
        expr: |
          max without (uuid) (gpu:dcgm_labels:info * on (job, instance, uuid) group_left
            max by (job, instance, uuid) (steadyd_gpu_temperature_celsius))

      - record: DCGM_FI_DEV_POWER_USAGE
        expr: |
          max without (uuid) (gpu:dcgm_labels:info * on (job, instance, uuid) group_left
            max by (job, instance, uuid) (steadyd_gpu_power_watts))

      - record: DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION
        expr: |
          max without (uuid) (gpu:dcgm_labels:info * on (job, instance, uuid) group_left
            max by (job, instance, uuid) (round(steadyd_gpu_energy_joules_total * 1000)))

      - record: DCGM_FI_DEV_PCIE_REPLAY_COUNTER
        expr: |
          max without (uuid) (gpu:dcgm_labels:info * on (job, instance, uuid) group_left
            max by (job, instance, uuid) (steadyd_gpu_pcie_replays_total))

      - record: DCGM_FI_DEV_GPU_UTIL
        expr: |
          max without (uuid) (gpu:dcgm_labels:info * on (job, instance, uuid) group_left
            max by (job, instance, uuid) (round(steadyd_gpu_utilization_ratio * 100)))

      - record: DCGM_FI_DEV_MEM_COPY_UTIL
        expr: |
          max without (uuid) (gpu:dcgm_labels:info * on (job, instance, uuid) group_left
            max by (job, instance, uuid) (round(steadyd_gpu_memory_utilization_ratio * 100)))

      - record: DCGM_FI_DEV_ENC_UTIL
        expr: |
          max without (uuid) (gpu:dcgm_labels:info * on (job, instance, uuid) group_left
            max by (job, instance, uuid) (round(steadyd_gpu_encoder_utilization_ratio * 100)))

      - record: DCGM_FI_DEV_DEC_UTIL
        expr: |
          max without (uuid) (gpu:dcgm_labels:info * on (job, instance, uuid) group_left
            max by (job, instance, uuid) (round(steadyd_gpu_decoder_utilization_ratio * 100)))

      - record: DCGM_FI_DEV_FB_FREE
        expr: |
          max without (uuid) (gpu:dcgm_labels:info * on (job, instance, uuid) group_left
            max by (job, instance, uuid) (floor(steadyd_gpu_memory_free_bytes / 2 ^ 20)))

      - record: DCGM_FI_DEV_FB_USED
        expr: |
          max without (uuid) (gpu:dcgm_labels:info * on (job, instance, uuid) group_left
            max by (job, instance, uuid) (floor(steadyd_gpu_memory_used_bytes / 2 ^ 20)))

      - record: DCGM_FI_DEV_FB_RESERVED
        expr: |
          max without (uuid) (gpu:dcgm_labels:info * on (job, instance, uuid) group_left
            max by (job, instance, uuid) (floor(steadyd_gpu_memory_reserved_bytes / 2 ^ 20)))

      - record: DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS
        expr: |
          max without (uuid) (gpu:dcgm_labels:info * on (job, instance, uuid) group_left
            max by (job, instance, uuid) (steadyd_gpu_remapped_rows{kind="uncorrectable"}))

      - record: DCGM_FI_DEV_CORRECTABLE_REMAPPED_ROWS
        expr: |
          max without (uuid) (gpu:dcgm_labels:info * on (job, instance, uuid) group_left
            max by (job, instance, uuid) (steadyd_gpu_remapped_rows{kind="correctable"}))

      - record: DCGM_FI_DEV_ROW_REMAP_FAILURE
        expr: |
          max without (uuid) (gpu:dcgm_labels:info * on (job, instance, uuid) group_left
            max by (job, instance, uuid) (steadyd_gpu_row_remap_failed))

      - record: DCGM_FI_PROF_PIPE_TENSOR_ACTIVE
        expr: |
          max without (uuid) (gpu:dcgm_labels:info * on (job, instance, uuid) group_left
            max by (job, instance, uuid) (steadyd_gpu_activity_ratio{unit="tensor"}))

      - record: DCGM_FI_PROF_DRAM_ACTIVE
        expr: |
          max without (uuid) (gpu:dcgm_labels:info * on (job, instance, uuid) group_left
            max by (job, instance, uuid) (steadyd_gpu_activity_ratio{unit="dram"}))

      - record: DCGM_FI_PROF_PCIE_TX_BYTES
        expr: |
          max without (uuid) (gpu:dcgm_labels:info * on (job, instance, uuid) group_left
            max by (job, instance, uuid) (floor(steadyd_gpu_pcie_bytes_per_second{direction="transmit"})))

      - record: DCGM_FI_PROF_PCIE_RX_BYTES
        expr: |
          max without (uuid) (gpu:dcgm_labels:info * on (job, instance, uuid) group_left
            max by (job, instance, uuid) (floor(steadyd_gpu_pcie_bytes_per_second{direction="receive"})))

      # dcgm-exporter calls this a counter, but DCGM gives a rate: KiB a second both ways, over 1,000.
      # `rate` is too low until its window is full, hence the `offset`.
      - record: DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL
        expr: |
          max without (uuid) (gpu:dcgm_labels:info * on (job, instance, uuid) group_left
            max by (job, instance, uuid) (floor(sum without (direction) (
              rate(steadyd_gpu_nvlink_bytes_total[2m])
              and steadyd_gpu_nvlink_bytes_total and steadyd_gpu_nvlink_bytes_total offset 2m
            ) / 1024 / 1000)))
