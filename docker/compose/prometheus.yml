# One node. alerts/examples/prometheus.yml is the place to start for a fleet.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts/*.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: steadyd
    static_configs:
      - targets: ["steadyd:19841"]
        labels: {instance: localhost}
