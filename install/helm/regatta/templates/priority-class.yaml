{{- if .Values.agones.createPriorityClass }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
{{ include "regatta.metadata" (dict "root" . "name" .Values.agones.priorityClassName) }}
value: 1000000
description: Schedules Regatta's control plane ahead of game servers.
{{- end }}
