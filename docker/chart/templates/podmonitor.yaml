{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "steadyd.metadata" (list . "" .Values.podMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "steadyd.selector" . | nindent 6 }}
      app.kubernetes.io/component: daemon
  podMetricsEndpoints:
    - port: metrics
      honorLabels: true
      relabelings:
        # The rules and dashboards name a node by `instance`, and a pod's address does not last.
        - {sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance, action: replace}
        - {sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node, action: replace}
        # These are a workload's labels. steadyd's own would pass for them in joins and alerts.
        - {regex: namespace|pod|container, action: labeldrop}
        {{- range .Values.podMonitor.endpoint.relabelings }}
        - {{ toJson . }}
        {{- end }}
      {{- with omit .Values.podMonitor.endpoint "relabelings" }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
{{- end }}
