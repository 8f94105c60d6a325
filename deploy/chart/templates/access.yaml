{{- /* `muster explain`, `queues` and `status` take a Service's name, and add -viewer to find its account. */ -}}
{{- $release := include "muster.name" . }}
{{- $proxies := list }}
{{- $names := list }}
{{- $accounts := list }}
{{- range include "muster.groups" . | fromJsonArray }}
{{- $name := printf "%s-viewer" .name }}
{{- $proxies = append $proxies (printf "https:%s:https" .name) }}
{{- $names = append $names $name }}
{{- $accounts = append $accounts (dict "kind" "ServiceAccount" "name" $name "namespace" $.Release.Namespace) }}
---
# Whoever may create a token for this account may see the status page.
apiVersion: v1
kind: ServiceAccount
{{ include "muster.metadata" (dict "root" $ "name" $name "namespace" $.Release.Namespace) }}
automountServiceAccountToken: false
{{- end }}
{{- $metrics := dict "root" . "name" (printf "%s-viewer" (include "muster.clusterName" .)) "subjects" $accounts }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "muster.metadata" $metrics }}
rules:
  - {nonResourceURLs: [/metrics], verbs: [get]}
---
{{ include "muster.binding" $metrics }}
{{- with concat (.Values.rbac.askers | default list) (.Values.rbac.viewers | default list) }}
{{- $ask := dict "root" $ "name" (printf "%s-ask" $release) "namespace" $.Release.Namespace "subjects" . }}
---
# The proxy carries none of the caller's rights: muster checks each question itself.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "muster.metadata" $ask }}
rules:
  - {apiGroups: [""], resources: [services/proxy], resourceNames: {{ toJson $proxies }}, verbs: [get]}
---
{{ include "muster.binding" $ask }}
{{- end }}
{{- with .Values.rbac.viewers }}
{{- $view := dict "root" $ "name" (printf "%s-view" $release) "namespace" $.Release.Namespace "subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "muster.metadata" $view }}
rules:
  - {apiGroups: [""], resources: [serviceaccounts/token], resourceNames: {{ toJson $names }}, verbs: [create]}
---
{{ include "muster.binding" $view }}
{{- end }}
