{{- /* What muster makes while it runs goes into objects of the release, so that uninstalling removes it. */ -}}
{{- $clusterName := include "muster.clusterName" . }}
{{- $grants := include "muster.grants" . | fromJson }}
{{- if $grants.gpuNamespace }}
{{- $namespace := include "muster.gpuNamespace" . }}
{{- if .Values.gpuNamespace.create }}
---
apiVersion: v1
kind: Namespace
{{ include "muster.metadata" (dict "root" . "name" $namespace "labels" (dict "pod-security.kubernetes.io/enforce" "restricted")) }}
{{- end }}
{{- $account := dict "kind" "ServiceAccount" "name" (include "muster.name" .) "namespace" .Release.Namespace }}
{{- $role := dict "root" . "name" (printf "%s-gpus" $clusterName) "namespace" $namespace "subjects" (list $account) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "muster.metadata" $role }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [{{ if $grants.gpuPods }}create, {{ end }}delete]}
---
{{ include "muster.binding" $role }}
{{- end }}
{{- if $grants.admission }}
---
# muster writes the webhook and its certificates here.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "muster.metadata" (dict "root" . "name" $clusterName) }}
{{- end }}
