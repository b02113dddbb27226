# One fault, or one drift across the fleet, is one notification. Replace the two receivers.
receivers:
  - name: page
    webhook_configs:
      - {url: "http://127.0.0.1:5001/page", send_resolved: true}
  - name: ticket
    webhook_configs:
      - {url: "http://127.0.0.1:5001/ticket", send_resolved: true}

route:
  # By default, all nodes with the same trouble go together.
  receiver: ticket
  group_by: [job, alertname, setting, source]
  group_wait: 2m
  group_interval: 30m
  repeat_interval: 24h
  routes:
    - matchers: [severity="critical"]
      receiver: page
      group_wait: 30s
      group_interval: 5m
      repeat_interval: 4h
      routes:
        # A switch or a driver update breaks many nodes at once.
        - {matchers: [scope="fleet"]}
        - {matchers: [area="gpu"], group_by: [job, instance]}
        - {matchers: [area="run"], group_by: [job, namespace, group]}
    # A bad driver update breaks many nodes at once.
    - {matchers: [alertname="SteadydDriverSilent"]}
    - {matchers: [alertname="SteadydNfsOutage"], group_by: [job, alertname, subject]}
    # Hardware is mended a node at a time, and a run has one owner however many nodes it has.
    - {matchers: [area="gpu"], group_by: [job, instance]}
    - {matchers: [area="run"], group_by: [job, namespace, group]}

# A cause inhibits its symptoms.
inhibit_rules:
  - source_matchers: [alertname="SteadydDown"]
    target_matchers: [severity="warning", 'area=~"gpu|node|run|policy"', alertname!="SteadydDown"]
    equal: [instance]

  # The node will be rebooted, which deals with every Xid on it.
  - source_matchers: [alertname="SteadydGpuLost"]
    target_matchers: [alertname="SteadydGpuXid"]
    equal: [instance]
  - source_matchers: ['alertname=~"SteadydGpuLost|SteadydGpuXid|SteadydNodeUnfit"']
    target_matchers: [severity="warning", 'area=~"gpu|run"']
    equal: [instance]
  - source_matchers: ['alertname=~"SteadydGpuLost|SteadydGpuXid|SteadydNodeUnfit"']
    target_matchers: ['alertname=~"SteadydRdmaPortDegraded|SteadydCableError|SteadydPcieError|SteadydHungTask|SteadydRebootedUnderJob|SteadydUncleanReboot"']
    equal: [instance]
  # One crash raises both, and this one also says that a job was lost.
  - source_matchers: [alertname="SteadydRebootedUnderJob"]
    target_matchers: [alertname="SteadydUncleanReboot"]
    equal: [instance]
  - source_matchers: [alertname="SteadydDriverSilent"]
    target_matchers: ['alertname=~"SteadydGpuSilent|SteadydGpuMissing|SteadydGpuUnreadable"']
    equal: [instance]
  - source_matchers: ['alertname=~"SteadydGpuThrottled|SteadydGpuHot"']
    target_matchers: [alertname="SteadydGpuSlow"]
    equal: [instance, uuid]
  - source_matchers: ['alertname=~"SteadydGpuThrottled|SteadydGpuSlow|SteadydPcieDegraded|SteadydNvlinkDown|SteadydFabricDegraded"']
    target_matchers: ['alertname=~"SteadydSlowNode|SteadydSlowRank|SteadydStepRateFell"']
    equal: [instance]
  - source_matchers: [alertname="SteadydCableError"]
    target_matchers: [alertname="SteadydRdmaPortDegraded"]
    equal: [instance]
  - source_matchers: ['alertname=~"SteadydNfsOutage|SteadydCpuLockup|SteadydDiskReadOnly"']
    target_matchers: [alertname="SteadydHungTask"]
    equal: [instance]
  - source_matchers: [alertname="SteadydNfsOutage"]
    target_matchers: [alertname="SteadydGpuTimeLost", cause="network_storage"]
    equal: [instance]

  # SteadydSlowNode stays: in a hang it names the node to look at.
  - source_matchers: [alertname="SteadydJobHung"]
    target_matchers: [severity="warning", area="run", alertname!="SteadydSlowNode"]
    equal: [job, namespace, group]
  - source_matchers: ['alertname=~"SteadydSlowNode|SteadydSlowRank|SteadydGpuTimeLost|SteadydGpuStarved|SteadydJobProbablyHung"']
    target_matchers: [alertname="SteadydStepRateFell"]
    equal: [job, namespace, group]
  # While one node is late, every other one loses time to its peers.
  - source_matchers: ['alertname=~"SteadydSlowNode|SteadydSlowRank|SteadydGpuTimeLost|SteadydGpuStarved"', cause!="peers"]
    target_matchers: [alertname="SteadydGpuTimeLost", cause="peers"]
    equal: [job, namespace, group]
  - source_matchers: [alertname="SteadydAllocatorFragmented"]
    target_matchers: [alertname="SteadydAllocatorHeadroom"]
    equal: [instance, workload]
  - source_matchers: [alertname="SteadydGpuTimeLost", 'cause!~"checkpoint|compile|gc|host_code|peers"']
    target_matchers: [alertname="SteadydLatencySpikes"]
    equal: [instance]

  - source_matchers: ['alertname=~"SteadydSettingContested|SteadydRevertFailed"']
    target_matchers: [alertname="SteadydSettingDrift"]
    equal: [instance, setting]
  - source_matchers: [alertname="SteadydEnforcerStopped"]
    target_matchers: [alertname="SteadydSettingDrift"]
    equal: [instance]
