apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "steadyd.metadata" (list . "" dict) | nindent 2 }}
data:
  steadyd.toml: {{ toJson .Values.config }}
