apiVersion: 1
providers:
  - name: steadyd
    type: file
    folder: steadyd
    options:
      path: /var/lib/grafana/dashboards/steadyd
