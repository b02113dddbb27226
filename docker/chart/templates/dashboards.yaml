{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- $suffix := base $path | trimSuffix ".json" | trimPrefix "steadyd-" | printf "-dashboard-%s" }}
  {{- include "steadyd.metadata" (list $ $suffix $.Values.dashboards.labels) | nindent 2 }}
data:
  {{ base $path }}: {{ $.Files.Get $path | toJson }}
{{- else }}
{{- fail "the chart's link to dashboards/json is broken; use it inside the repository, or `helm package` it there" }}
{{- end }}
{{- end }}
