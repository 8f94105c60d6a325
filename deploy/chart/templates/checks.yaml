{{- /* Renders nothing. Refuses the values that values.schema.json cannot judge. */ -}}

{{- if .Values.shardGroups }}
  {{- $places := dict }}
  {{- range .Values.unservedShards }}{{ $_ := set $places . "unservedShards" }}{{ end }}
  {{- if hasKey $places "default" }}{{ fail "unservedShards lists \"default\", which some group has to serve" }}{{ end }}
  {{- range $key, $group := .Values.shardGroups }}
    {{- range $group.shards }}
      {{- if hasKey $places . }}
        {{- fail (printf "shard %q is in both %s and shardGroups.%s: two leaders on one node would overcommit it" . (get $places .) $key) }}
      {{- end }}
      {{- $_ := set $places . (printf "shardGroups.%s" $key) }}
    {{- end }}
  {{- end }}
  {{- range prepend (.Values.shards | default dict | keys | sortAlpha) "default" }}
    {{- if not (hasKey $places .) }}
      {{- fail (printf "shard %q is in none of shardGroups, so its pods would never be scheduled: add it to one" .) }}
    {{- end }}
  {{- end }}
{{- else if .Values.unservedShards }}
  {{- fail "unservedShards needs shardGroups: without groups, every shard is served" }}
{{- end }}

{{- range .Values.extraArgs }}
  {{- if regexMatch "^--(shard|scheduler-name|config|secure-port|admission-(service|url)|leader-elect(-resource-name(space)?)?)(=|$)" . }}
    {{- fail (printf "extraArgs has %q, but the chart sets that flag, and other objects depend on it" .) }}
  {{- end }}
{{- end }}

{{- $names := include "muster.schedulerNames" . | fromJsonArray }}
{{- if and (has "default-scheduler" $names) (ne .Values.schedulerName "default-scheduler") }}
  {{- fail "with default-scheduler among its names, muster schedules nothing until kube-scheduler stops: if you mean that, make it the schedulerName" }}
{{- end }}
{{- with .Values.kubeSchedulerConfiguration }}
  {{- if (.clientConnection).kubeconfig }}
    {{- fail "kubeSchedulerConfiguration.clientConnection.kubeconfig names a file that the pod lacks: remove it, and muster uses its service account" }}
  {{- end }}
  {{- $profiles := .profiles | default list }}
  {{- range $profiles }}
    {{- if and (gt (len $profiles) 1) (not (has .schedulerName $names)) }}
      {{- fail (printf "nobody would serve the profile %q: add it to extraSchedulerNames" .schedulerName) }}
    {{- end }}
  {{- end }}
{{- end }}

{{- $gpuNamespace := include "muster.gpuNamespace" . }}
{{- with (include "muster.sharing" . | fromJson).namespace }}
  {{- if ne (toString .) $gpuNamespace }}{{ fail "gpuNamespace.name and config.plugins.GpuSharing.namespace differ" }}{{ end }}
{{- end }}
{{- if and (include "muster.grants" . | fromJson).gpuNamespace .Values.gpuNamespace.create (has $gpuNamespace (list .Release.Namespace "kube-system" "default")) }}
  {{- fail (printf "uninstalling would delete namespace %s: choose another for reservation pods, or set gpuNamespace.create=false" $gpuNamespace) }}
{{- end }}

{{- range $name, $policy := pick .Values "gpuPolicy" "tenantPolicy" }}
  {{- if and $policy.enabled (not $policy.namespaces) (not $policy.namespaceSelector) }}
    {{- fail (printf "%s needs namespaces or a namespaceSelector" $name) }}
  {{- end }}
{{- end }}

{{- /* The config's fields are those of the CRDs, which come from muster's own reader. */}}
{{- $schemas := dict }}
{{- range .Files.Get "crds/muster.yaml" | splitList "\n---" }}
  {{- with (fromYaml .).spec }}
    {{- $_ := set $schemas .names.kind (first .versions).schema.openAPIV3Schema.properties.spec }}
  {{- end }}
{{- end }}
{{- include "muster.checkFields" (list "config" .Values.config $schemas.SchedulerConfig) }}
{{- include "muster.checkFields" (list "queues" .Values.queues (dict "additionalProperties" $schemas.Queue)) }}
{{- include "muster.checkFields" (list "shards" .Values.shards (dict "additionalProperties" $schemas.SchedulingShard)) }}

{{- /* Takes a path, the value there and its OpenAPI schema. */}}
{{- define "muster.checkFields" }}
  {{- $path := index . 0 }}
  {{- $value := index . 1 }}
  {{- $schema := index . 2 | default dict }}
  {{- if kindIs "map" $value }}
    {{- range $field, $inner := $value }}
      {{- $known := get ($schema.properties | default dict) $field | default $schema.additionalProperties }}
      {{- if $known }}
        {{- include "muster.checkFields" (list (printf "%s.%s" $path $field) $inner $known) }}
      {{- else if and $schema.properties (not (get $schema "x-kubernetes-preserve-unknown-fields")) }}
        {{- fail (printf "%s has no field %q; it has %s" $path $field (keys $schema.properties | sortAlpha | join ", ")) }}
      {{- end }}
    {{- end }}
  {{- else if kindIs "slice" $value }}
    {{- range $index, $item := $value }}
      {{- include "muster.checkFields" (list (printf "%s[%d]" $path $index) $item $schema.items) }}
    {{- end }}
  {{- end }}
{{- end }}
