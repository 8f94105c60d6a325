{{- if .Values.flowSchema.enabled }}
{{- $clusterName := include "muster.clusterName" . }}
{{- $subject := dict "kind" "ServiceAccount" "serviceAccount" (dict "name" (include "muster.name" .) "namespace" .Release.Namespace) }}
# A burst of bindings, muster's or anyone's, must not cost the leader its Lease.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
{{ include "muster.metadata" (dict "root" . "name" (printf "%s-leader" $clusterName)) }}
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 190
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects: {{- list $subject | toYaml | nindent 8 }}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: [{{ include "muster.leaseNamespace" . | quote }}]
          verbs: [get, create, update]
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
{{ include "muster.metadata" (dict "root" . "name" $clusterName) }}
spec:
  priorityLevelConfiguration: {name: workload-high}
  matchingPrecedence: 800
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects: {{- list $subject | toYaml | nindent 8 }}
      resourceRules:
        - {apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true, verbs: ["*"]}
      nonResourceRules:
        - {nonResourceURLs: ["*"], verbs: ["*"]}
{{- end }}
