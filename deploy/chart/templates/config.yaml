{{- define "muster.document" -}}
---
{{ dict "apiVersion" "muster.scheduler/v1" "kind" .kind "metadata" (dict "name" .name) "spec" (.spec | default dict) | toYaml }}
{{- end }}

{{- $config := .Values.config | default dict | deepCopy }}
{{- /* The namespace is there even while sharing is off, for a SchedulerConfig object that switches it on. */}}
{{- $plugins := $config.plugins | default dict }}
{{- $sharing := hasKey $plugins "GpuSharing" | ternary ($plugins.GpuSharing | default dict) (dict "enabled" false) }}
{{- $_ := set $config "plugins" (set $plugins "GpuSharing" (set $sharing "namespace" (include "muster.gpuNamespace" .))) -}}
apiVersion: v1
kind: ConfigMap
{{ include "muster.metadata" (dict "root" . "name" (printf "%s-config" (include "muster.name" .)) "namespace" .Release.Namespace) }}
data:
  config.yaml: |
    {{- include "muster.document" (dict "kind" "SchedulerConfig" "name" .Values.schedulerName "spec" $config) | nindent 4 }}
    {{- range $name, $spec := .Values.queues }}
    {{- include "muster.document" (dict "kind" "Queue" "name" $name "spec" $spec) | nindent 4 }}
    {{- end }}
    {{- range $name, $spec := .Values.shards }}
    {{- include "muster.document" (dict "kind" "SchedulingShard" "name" $name "spec" $spec) | nindent 4 }}
    {{- end }}
    {{- with .Values.kubeSchedulerConfiguration }}
    ---
    {{- merge (deepCopy .) (dict "apiVersion" "kubescheduler.config.k8s.io/v1" "kind" "KubeSchedulerConfiguration") | toYaml | nindent 4 }}
    {{- end }}
