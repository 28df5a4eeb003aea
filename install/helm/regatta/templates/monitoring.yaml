{{- with .Values.regatta.monitoring.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
{{ include "regatta.metadata" (dict "root" $ "name" "regatta-dashboard" "namespace" $.Release.Namespace "labels" .labels) }}
data:
  regatta.json: |
    {{- $.Files.Get "monitoring/dashboard.json" | trim | nindent 4 }}
{{- end }}
{{- end }}
{{- with .Values.regatta.monitoring.alerts }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "regatta.metadata" (dict "root" $ "name" "regatta" "namespace" $.Release.Namespace "labels" .labels) }}
spec:
  {{- $.Files.Get "monitoring/alerts.yaml" | trim | nindent 2 }}
{{- end }}
{{- end }}
