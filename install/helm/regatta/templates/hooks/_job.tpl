{{/* The annotations of a hook's objects. Takes event and weight. */}}
{{- define "regatta.hookAnnotations" -}}
helm.sh/hook: {{ .event }}
helm.sh/hook-weight: {{ quote .weight }}
helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}

{{/* A Job that runs a mode of the controller's image, and its account. Takes root, name, event and args. */}}
{{- define "regatta.hookJob" -}}
{{- $agones := .root.Values.agones }}
{{- $self := dict "root" .root "component" "controller" }}
{{- $here := dict "root" .root "name" .name "namespace" .root.Release.Namespace }}
{{- $annotations := include "regatta.hookAnnotations" (dict "event" .event "weight" 1) | fromYaml -}}
apiVersion: v1
kind: ServiceAccount
{{ include "regatta.metadata" (merge (dict "annotations" (include "regatta.hookAnnotations" (dict "event" .event "weight" 0) | fromYaml)) $here) }}
---
apiVersion: batch/v1
kind: Job
{{ include "regatta.metadata" (merge (dict "annotations" (set $annotations "helm.sh/hook-output-log-policy" "hook-failed")) $here) }}
spec:
  backoffLimit: 0
  ttlSecondsAfterFinished: {{ int $agones.crds.cleanupJobTTL }}
  template:
    metadata:
      labels:
        {{- include "regatta.labels" .root | nindent 8 }}
      annotations:
        # A mesh's proxy would keep the Job from ever finishing.
        sidecar.istio.io/inject: "false"
        linkerd.io/inject: disabled
    spec:
      {{- include "regatta.podBasics" $self | nindent 6 }}
      serviceAccountName: {{ .name }}
      restartPolicy: Never
      containers:
        - name: {{ first .args }}
          {{- include "regatta.containerBasics" $self | nindent 10 }}
          args: {{ toJson .args }}
{{- end }}
