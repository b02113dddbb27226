{{- if .Values.rules.enabled }}
{{- range $path, $_ := .Files.Glob "alerts/*.yml" }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- $suffix := base $path | trimSuffix ".yml" | printf "-%s" }}
  {{- include "steadyd.metadata" (list $ $suffix $.Values.rules.labels) | nindent 2 }}
spec:
  {{- $.Files.Get $path | nindent 2 }}
{{- else }}
{{- fail "the chart's link to alerts/ is broken; use it inside the repository, or `helm package` it there" }}
{{- end }}
{{- end }}
