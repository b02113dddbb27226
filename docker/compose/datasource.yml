# dashboards/provisioning/datasources/steadyd.yml, with Prometheus's address in this stack.
apiVersion: 1
datasources:
  - name: Prometheus (steadyd)
    uid: steadyd-prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    jsonData:
      httpMethod: POST
      timeInterval: 15s
