{{- $agones := .Values.agones }}
{{- if $agones.registerServiceAccounts }}
{{- $accounts := dict (include "regatta.extensionsAccount" .) $agones.serviceaccount.extensions }}
{{- if $agones.allocator.install }}
{{- $_ := set $accounts $agones.serviceaccount.allocator.name $agones.serviceaccount.allocator }}
{{- end }}
{{- $_ := set $accounts $agones.serviceaccount.controller.name $agones.serviceaccount.controller }}
{{- range $name, $account := $accounts }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "regatta.metadata" (dict "root" $ "name" $name "namespace" $.Release.Namespace "labels" $account.labels "annotations" $account.annotations) }}
{{- end }}
{{- end }}
