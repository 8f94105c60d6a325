{{/* The text if it can name a Service and leave room for a suffix, or else its start and a digest of it. */}}
{{- define "muster.fit" -}}
{{- if regexMatch "^[a-z]([-a-z0-9]{0,50}[a-z0-9])?$" . -}}
{{ . }}
{{- else -}}
{{ regexReplaceAll "^([0-9])" . "m${1}" | replace "." "-" | trunc 43 | trimAll "-" }}-{{ sha256sum . | trunc 8 }}
{{- end -}}
{{- end }}

{{/* For objects in the release's namespace. */}}
{{- define "muster.name" -}}
{{ include "muster.fit" .Release.Name }}
{{- end }}

{{/* Takes a namespace and a name in it, and gives a name that no other such pair has. */}}
{{- define "muster.qualify" -}}
{{- $pair := join "/" . -}}
{{- if eq $pair "kube-system/muster" -}}
muster
{{- else -}}
{{ printf "%s-%s" (last .) (first .) | trunc 43 | trimAll "-" }}-{{ sha256sum $pair | trunc 8 }}
{{- end -}}
{{- end }}

{{/* For objects outside the release's namespace. */}}
{{- define "muster.clusterName" -}}
{{ include "muster.qualify" (list .Release.Namespace (include "muster.name" .)) }}
{{- end }}

{{- define "muster.labels" -}}
app.kubernetes.io/name: muster
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{/* Takes the root, a name, and optionally a namespace and more labels. */}}
{{- define "muster.metadata" -}}
metadata:
  name: {{ quote .name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- merge (include "muster.labels" .root | fromYaml) (.labels | default dict) | toYaml | nindent 4 }}
{{- end }}

{{- define "muster.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end -}}
{{- end }}
