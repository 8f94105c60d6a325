{{- /* Lists reach CEL as JSON, which it reads as literals. */ -}}
{{- with .Values.gpuPolicy }}
{{- if .enabled }}
{{- $clusterName := include "muster.clusterName" $ }}
{{- $exempt := append (.exemptUsers | default list) (printf "system:serviceaccount:%s:%s" $.Release.Namespace (include "muster.name" $)) }}
{{- $schedulers := concat (include "muster.schedulerNames" $ | fromJsonArray) (.otherSchedulerNames | default list) }}
{{- $shares := list "muster.scheduler/gpu-fraction" "muster.scheduler/gpu-memory" "gpu-fraction" "gpu-memory" "gpu-fraction-num-devices" }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "muster.metadata" (dict "root" $ "name" $clusterName) }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    # muster makes reservation and stand-in pods, and a kubelet makes mirror pods.
    - name: not-exempt
      expression: |-
        !(request.userInfo.username in {{ toJson $exempt }}) &&
        !request.userInfo.username.startsWith('system:node:')
  variables:
    - name: containers
      expression: "object.spec.containers + (has(object.spec.initContainers) ? object.spec.initContainers : [])"
    # A container that requests an extended resource must also have a limit of it.
    - name: whole
      expression: |-
        dyn(variables.containers).exists(c, has(c.resources) && has(c.resources.limits) &&
          c.resources.limits.exists(name, string(c.resources.limits[name]) != '0' &&
            (name in {{ .resources | default list | toJson }} ||
             {{ .resourcePrefixes | default list | toJson }}.exists(prefix, name.startsWith(prefix)))))
    - name: share
      expression: |-
        has(object.metadata.annotations) &&
        {{ toJson $shares }}.exists(key, key in object.metadata.annotations)
    - name: gpus
      expression: variables.whole || variables.share{{ if .resourceClaims }} || has(object.spec.resourceClaims){{ end }}
  validations:
    - expression: |-
        !variables.gpus || object.spec.schedulerName in {{ toJson $schedulers }}
      message: "a pod that asks for GPUs in this namespace needs schedulerName: {{ $.Values.schedulerName }}"
    - expression: "!variables.gpus || !has(object.spec.nodeName)"
      message: a pod that asks for GPUs in this namespace may not set nodeName, which skips the scheduler
---
{{ include "muster.policyBinding" (dict "root" $ "name" $clusterName "values" .) }}
{{- end }}
{{- end }}
