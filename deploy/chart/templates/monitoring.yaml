{{- $release := include "muster.name" . }}
{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
---
# Kubernetes fills in a token of the viewer account, which may get /metrics and nothing else.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
{{ include "muster.metadata" (dict "root" $ "name" (printf "%s-viewer" $release) "namespace" $.Release.Namespace) }}
  annotations:
    kubernetes.io/service-account.name: {{ $release }}-viewer
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "muster.metadata" (dict "root" $ "name" $release "namespace" $.Release.Namespace "labels" .labels) }}
spec:
  jobLabel: muster.scheduler/job
  selector:
    matchLabels: {{- include "muster.labels" $ | nindent 6 }}
  endpoints:
    - port: https
      scheme: https
      interval: {{ quote .interval }}
      # A series' `namespace` is a tenant's, not muster's.
      honorLabels: true
      authorization:
        credentials: {name: {{ $release }}-viewer, key: token}
      # muster signs its own certificate.
      tlsConfig: {insecureSkipVerify: true}
{{- end }}
{{- end }}
{{- with .Values.monitoring.alerts }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "muster.metadata" (dict "root" $ "name" $release "namespace" $.Release.Namespace "labels" .labels) }}
spec: {{- include "muster.forJobs" (dict "root" $ "path" "files/alerts.yaml") | trim | nindent 2 }}
{{- end }}
{{- end }}
{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
{{- /* Grafana knows a dashboard by its uid, and its sidecar by the file's name. */}}
{{- $clusterName := include "muster.clusterName" $ }}
{{- $dashboard := include "muster.forJobs" (dict "root" $ "path" "files/dashboard.json") | mustFromJson }}
{{- if ne $clusterName "muster" }}
  {{- $_ := set $dashboard "uid" (printf "muster-%s" (sha256sum $clusterName | trunc 8)) }}
  {{- $_ := set $dashboard "title" (printf "%s (%s/%s)" $dashboard.title $.Release.Namespace $.Release.Name) }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
{{ include "muster.metadata" (dict "root" $ "name" (printf "%s-dashboard" $release) "namespace" $.Release.Namespace "labels" .labels) }}
data:
  {{ $clusterName }}.json: | {{- toPrettyJson $dashboard | nindent 4 }}
{{- end }}
{{- end }}
