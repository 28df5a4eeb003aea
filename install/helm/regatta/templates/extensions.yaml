{{- $agones := .Values.agones }}
{{- $values := $agones.extensions }}
{{- $tls := $agones.controller }}
{{- $self := dict "root" . "component" "extensions" }}
{{- $secret := include "regatta.webhookSecret" . }}
{{- $inject := list }}
{{- range $key, $registered := dict "validatingWebhook" $agones.registerWebhooks "mutatingWebhook" $agones.registerWebhooks "allocationApiService" $agones.registerApiService }}
{{- if and $registered (not (include "regatta.registration" (dict "root" $ "key" $key) | fromYaml).disableCaBundle) }}
{{- $inject = append $inject $key }}
{{- end }}
{{- end }}
{{- $settings := merge (include "regatta.commonSettings" $self | fromYaml) (include "regatta.ruleSettings" . | fromYaml) (include "regatta.allocationSettings" $self | fromYaml) (dict
  "HTTP_PORT" $values.http.port
  "WEBHOOK_PORT" $values.webhooks.port
  "WEBHOOK_SECRET" $secret
  "GENERATE_TLS" (and $tls.generateTLS (not $tls.disableSecret))
  "INJECT_CA_BUNDLE" (join "," $inject | default "none")
) }}
{{ include "regatta.deployment" (merge (dict
  "account" (include "regatta.extensionsAccount" .)
  "settings" $settings
  "ports" (list
    (dict "name" "http" "containerPort" $values.http.port)
    (dict "name" "webhooks" "containerPort" $values.webhooks.port)
    (dict "name" "peers" "containerPort" .Values.regatta.peerPort))
  "healthPort" $values.http.port
  "readyPath" "/ready"
) $self) }}
---
{{ include "regatta.internalService" (merge (dict
  "name" "agones-controller-service"
  "ports" (list
    (dict "name" "webhooks" "port" 443 "targetPort" "webhooks")
    (dict "name" "web" "port" $values.http.port "targetPort" "http"))
) $self) }}
---
{{ include "regatta.internalService" (merge (dict
  "name" "agones-extensions-metrics-service"
  "ports" (list (dict "name" "metrics" "port" $values.http.port "targetPort" "http"))
) $self) }}
{{- if not (or $tls.generateTLS $tls.disableSecret) }}
---
apiVersion: v1
kind: Secret
{{ include "regatta.metadata" (dict "root" . "name" $secret "namespace" .Release.Namespace) }}
type: Opaque
data:
  server.crt: {{ required "agones.controller.tlsCert is required when agones.controller.generateTLS is false" $tls.tlsCert | b64enc }}
  server.key: {{ required "agones.controller.tlsKey is required when agones.controller.generateTLS is false" $tls.tlsKey | b64enc }}
{{- end }}
