# Leave this file out if Grafana already has your Prometheus.
apiVersion: 1
datasources:
  - name: Prometheus (steadyd)
    uid: steadyd-prometheus
    type: prometheus
    access: proxy
    url: http://127.0.0.1:9090
    jsonData:
      # A large run's queries name all its nodes, and do not fit in a URL.
      httpMethod: POST
      # Must be the scrape interval: Grafana derives the window of each rate from it.
      timeInterval: 15s
