{{- /* Takes root, name, port, key and roles. */}}
{{- define "regatta.serviceMonitor" -}}
{{- $values := .root.Values.agones.metrics.serviceMonitor -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "regatta.metadata" (dict "root" .root "name" .name "namespace" .root.Release.Namespace "labels" $values.additionalLabels) }}
spec:
  selector:
    matchExpressions:
      - key: {{ .key }}
        operator: In
        values: {{ toJson .roles }}
  endpoints:
    - port: {{ quote .port }}
      path: /metrics
      {{- /* Else the release's namespace would replace that of each Fleet. */}}
      honorLabels: true
      interval: {{ $values.interval }}
      relabelings:
        - action: labelmap
          regex: __meta_kubernetes_pod_label_(.+)
{{- end }}

{{- $agones := .Values.agones }}
{{- if and $agones.metrics.prometheusEnabled $agones.metrics.serviceMonitor.enabled }}
---
{{ include "regatta.serviceMonitor" (dict "root" . "name" "agones-controller-monitor" "port" "metrics" "key" "agones.dev/role" "roles" (list "controller" "extensions")) }}
{{- if $agones.allocator.install }}
---
{{ include "regatta.serviceMonitor" (dict "root" . "name" "agones-allocator-monitor" "port" $agones.allocator.serviceMetrics.http.portName "key" "multicluster.agones.dev/role" "roles" (list "allocator")) }}
{{- end }}
{{- end }}
