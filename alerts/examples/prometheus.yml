# Copy the alerts directory beside this file, and list your nodes. steadyd listens on loopback
# until its web.listen_address says otherwise.
global:
  # The shortest window in the rules is 2 minutes, so scrape at least once a minute.
  scrape_interval: 15s
  evaluation_interval: 15s
  # Where your copy of docs/runbook.md is shown. Each alert's runbook_url is made from it.
  # external_labels: {steadyd_runbook: "https://git.example/steadyd/docs/runbook.md"}

rule_files:
  - alerts/*.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]

scrape_configs:
  # SteadydDown looks for "steadyd" in the job's name. Give each cluster a job of its own: runs and
  # drivers are compared within a job. Add no target label that steadyd uses,
  # such as `group` or `partition`.
  - job_name: steadyd
    static_configs:
      - targets: ["gpu-001.example:19841", "gpu-002.example:19841"]
    relabel_configs:
      # Without the port, a summary names the node. Do the same for node_exporter, so that they join.
      - source_labels: [__address__]
        regex: '(.+):19841'
        target_label: instance
