{{- with .Values.tenantPolicy }}
{{- if .enabled }}
{{- $name := printf "%s-tenants" (include "muster.clusterName" $) }}
{{- $exempt := append (.exemptUsers | default list) (printf "system:serviceaccount:%s:%s" $.Release.Namespace (include "muster.name" $)) }}
{{- $keys := list "muster[.]scheduler/" "gpu-fraction" "gpu-memory" "gas-" "runai-gpu-group" "pod-group" "project$" "kai[.]scheduler/" "(scheduling[.])?volcano[.]sh/(queue-name|preemptable|group-)" "scheduling[.](x-)?k8s[.]io/" "gang[.]scheduling[.]" "kueue[.]x-k8s[.]io/(queue-name|max-exec|pod-group)" }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "muster.metadata" (dict "root" $ "name" $name) }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  matchConditions:
    - name: not-exempt
      expression: |-
        !(request.userInfo.username in {{ toJson $exempt }})
  variables:
    - name: bound
      expression: oldObject != null && has(oldObject.spec.nodeName)
  validations:
    {{- range $part := list "labels" "annotations" }}
    - expression: |-
        !variables.bound || [[object, oldObject], [oldObject, object]].all(pair,
          !has(pair[0].metadata.{{ $part }}) || pair[0].metadata.{{ $part }}.all(key,
            !key.matches('^({{ join "|" $keys }})') ||
            (has(pair[1].metadata.{{ $part }}) && key in pair[1].metadata.{{ $part }} &&
             pair[1].metadata.{{ $part }}[key] == pair[0].metadata.{{ $part }}[key])))
      message: the {{ $part }} by which a pod was scheduled may not change once it has a node
    {{- end }}
    - expression: |-
        oldObject != null || !has(object.metadata.labels) || !('muster.scheduler/reserved-gpu' in object.metadata.labels)
      message: only muster makes reservation pods
    - expression: |-
        !has(object.metadata.ownerReferences) ||
        request.userInfo.username in ['system:kube-controller-manager', 'system:serviceaccount:kube-system:daemon-set-controller'] ||
        object.metadata.ownerReferences.all(owner, owner.kind != 'DaemonSet' ||
          (oldObject != null && has(oldObject.metadata.ownerReferences) && owner in oldObject.metadata.ownerReferences))
      message: only the DaemonSet controller gives a pod a DaemonSet as its owner
---
{{ include "muster.policyBinding" (dict "root" $ "name" $name "values" .) }}
{{- end }}
{{- end }}
