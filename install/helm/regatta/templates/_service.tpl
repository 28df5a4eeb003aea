{{/* A Service inside the cluster. Takes root, name, component, ports and optionally annotations. */}}
{{- define "regatta.internalService" -}}
{{- $role := include "regatta.roleLabel" .component | fromYaml -}}
apiVersion: v1
kind: Service
{{ include "regatta.metadata" (dict "root" .root "name" .name "namespace" .root.Release.Namespace "labels" $role "annotations" .annotations) }}
spec:
  selector:
    {{- toYaml $role | nindent 4 }}
  ports:
    {{- toYaml .ports | nindent 4 }}
{{- end }}

{{/* A Service for clients. Takes root, name, component, ports and values. */}}
{{- define "regatta.publicService" -}}
{{- $type := .values.serviceType }}
{{- $keys := list "clusterIP" "ipFamilyPolicy" "ipFamilies" }}
{{- if ne $type "ClusterIP" }}
{{- $keys = append $keys "externalTrafficPolicy" }}
{{- end }}
{{- if eq $type "LoadBalancer" }}
{{- $keys = concat $keys (list "loadBalancerIP" "loadBalancerSourceRanges") }}
{{- end -}}
apiVersion: v1
kind: Service
{{ include "regatta.metadata" (dict "root" .root "name" .name "namespace" .root.Release.Namespace "labels" (dict "component" .component) "annotations" .values.annotations) }}
spec:
  type: {{ $type }}
  {{- range $key := $keys }}
  {{- with get $.values $key }}
  {{ $key }}: {{ toJson . }}
  {{- end }}
  {{- end }}
  selector:
    {{- include "regatta.roleLabel" .component | nindent 4 }}
  ports:
    {{- range .ports }}
    - name: {{ .portName | quote }}
      protocol: {{ .protocol | default "TCP" }}
      port: {{ int .port }}
      targetPort: {{ int .targetPort }}
      {{- if and .nodePort (ne $type "ClusterIP") }}
      nodePort: {{ int .nodePort }}
      {{- end }}
      {{- with .appProtocol }}
      appProtocol: {{ . | quote }}
      {{- end }}
    {{- end }}
{{- end }}
