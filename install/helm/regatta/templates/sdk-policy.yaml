{{- if .Values.regatta.sdkAdmissionPolicy }}
{{- $account := .Values.agones.serviceaccount.sdk.name }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "regatta.metadata" (dict "root" . "name" "regatta-sdk") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [agones.dev]
        apiVersions: [v1]
        resources: [gameservers]
        operations: [UPDATE]
  # Everybody else's writes cost this one comparison.
  matchConditions:
    - name: sdk-account
      expression: >-
        request.userInfo.username.endsWith(':{{ $account }}') &&
        request.userInfo.username.startsWith('system:serviceaccount:')
  variables:
    - name: pod
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/pod-name'].orValue([])
    - name: status
      expression: dyn(object).?status.orValue({})
    - name: oldStatus
      expression: dyn(oldObject).?status.orValue({})
    - name: writable
      expression: "['state', 'reservedUntil', 'counters', 'lists', 'players', 'addresses']"
    - name: nodeAddresses
      expression: >-
        [variables.status, variables.oldStatus].map(status,
          has(status.addresses) && status.addresses != null ? status.addresses.filter(a, a.type != 'PodIP') : [])
    - name: labels
      expression: dyn(object).metadata.?labels.orValue({})
    - name: oldLabels
      expression: dyn(oldObject).metadata.?labels.orValue({})
    - name: annotations
      expression: dyn(object).metadata.?annotations.orValue({})
    - name: oldAnnotations
      expression: dyn(oldObject).metadata.?annotations.orValue({})
  validations:
    - expression: >-
        variables.pod == [request.name] &&
        request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':{{ $account }}'
      reason: Forbidden
      message: the SDK account may change only the GameServer of the Pod that its token is bound to
    - expression: >-
        object.spec == oldObject.spec &&
        dyn(object).metadata.?finalizers == dyn(oldObject).metadata.?finalizers &&
        dyn(object).metadata.?ownerReferences == dyn(oldObject).metadata.?ownerReferences &&
        dyn(object).metadata.?generateName == dyn(oldObject).metadata.?generateName
      reason: Forbidden
      message: the SDK account may not change a GameServer's spec, finalizers, owners or generateName
    - expression: >-
        [variables.labels, variables.oldLabels].all(side, side.all(key,
          key.startsWith('agones.dev/sdk-') || variables.labels[?key] == variables.oldLabels[?key]))
      reason: Forbidden
      message: the SDK account may change only labels that start with agones.dev/sdk-
    - expression: >-
        [variables.annotations, variables.oldAnnotations].all(side, side.all(key,
          key.startsWith('agones.dev/sdk-') || key.startsWith('regatta.dev/sdk-') || key == 'agones.dev/last-allocated' ||
          variables.annotations[?key] == variables.oldAnnotations[?key]))
      reason: Forbidden
      message: the SDK account may change only the annotations agones.dev/sdk-*, regatta.dev/sdk-* and agones.dev/last-allocated
    - expression: >-
        [variables.status, variables.oldStatus].all(side, side.all(key,
          key in variables.writable || variables.status[?key] == variables.oldStatus[?key]))
      reason: Forbidden
      message: the SDK account may change only a status's state, reservedUntil, counters, lists, players and PodIP addresses
    - expression: variables.nodeAddresses[0] == variables.nodeAddresses[1]
      reason: Forbidden
      message: the SDK account may change only addresses of type PodIP
    - expression: >-
        variables.status.?state == variables.oldStatus.?state ||
        variables.status.?state.orValue('') in ['RequestReady', 'Ready', 'Reserved', 'Allocated', 'Unhealthy', 'Shutdown']
      reason: Forbidden
      message: the SDK account may not move a GameServer to a state that only the controller sets
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "regatta.metadata" (dict "root" . "name" "regatta-sdk") }}
spec:
  policyName: regatta-sdk
  validationActions: [Deny]
{{- end }}
