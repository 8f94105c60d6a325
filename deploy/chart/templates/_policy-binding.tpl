{{/* Applies the ValidatingAdmissionPolicy of this name to the namespaces that its values choose. */}}
{{- define "muster.policyBinding" }}
{{- $selector := .values.namespaceSelector | default dict | deepCopy }}
{{- with .values.namespaces }}
  {{- $named := dict "key" "kubernetes.io/metadata.name" "operator" "In" "values" . }}
  {{- $_ := set $selector "matchExpressions" (append ($selector.matchExpressions | default list) $named) }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "muster.metadata" (dict "root" .root "name" .name) }}
spec:
  policyName: {{ quote .name }}
  validationActions: {{ toJson .values.actions }}
  matchResources:
    namespaceSelector: {{- toYaml $selector | nindent 6 }}
{{- end }}
