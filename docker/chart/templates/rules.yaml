{{- if .Values.rules.enabled }}
{{- $disabled := .Values.rules.disabled | default dict }}
{{- $alerts := list }}
{{- $paths := list }}
{{- range $path, $_ := .Files.Glob "alerts/*.yml" }}{{ $paths = append $paths $path }}{{ end }}
{{- if and $paths .Values.rules.dcgmNames }}{{ $paths = append $paths "alerts/compat/dcgm-exporter.yml" }}{{ end }}
{{- range $path := $paths }}
  {{- $file := $.Files.Get $path | fromYaml }}
  {{- with $file.Error }}{{ fail (printf "cannot read %s: %s" $path .) }}{{ end }}
  {{- $groups := list }}
  {{- range $group := $file.groups }}
    {{- $kept := list }}
    {{- range $rule := $group.rules }}
      {{- with $rule.alert }}
        {{- $alerts = append $alerts . }}
        {{- if $.Values.rules.runbookUrl }}
          {{- $address := printf "%s#%s" $.Values.rules.runbookUrl (lower .) }}
          {{- $_ := set $rule.annotations "runbook_url" $address }}
        {{- end }}
      {{- end }}
      {{- if not (get $disabled ($rule.alert | default "")) }}{{ $kept = append $kept $rule }}{{ end }}
    {{- end }}
    {{- if $kept }}{{ $groups = append $groups (set $group "rules" $kept) }}{{ end }}
  {{- end }}
  {{- if $groups }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- $suffix := base $path | trimSuffix ".yml" | printf "-%s" }}
  {{- include "steadyd.metadata" (list $ $suffix $.Values.rules.labels) | nindent 2 }}
spec:
  {{- toYaml (dict "groups" $groups) | nindent 2 }}
  {{- end }}
{{- else }}
{{- fail "the chart's link to alerts/ is broken; use it inside the repository, or `helm package` it there" }}
{{- end }}
{{- range $name, $_ := $disabled }}
  {{- if not (has $name $alerts) }}
    {{- $known := $alerts | uniq | sortAlpha | join ", " }}
    {{- fail (printf "rules.disabled names %s, which is not an alert. The alerts are %s" $name $known) }}
  {{- end }}
{{- end }}
{{- end }}
