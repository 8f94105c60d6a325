{{/*
A JSON list of the Deployments. The one that serves the shard `default` has the release's own name, so its
Service and Lease stay when groups are added. A Lease's name does not follow the group's shards, so that old and
new pods take turns when those change.
*/}}
{{- define "muster.groups" -}}
{{- $release := include "muster.name" . -}}
{{- $shared := pick .Values "replicas" "resources" "nodeSelector" "tolerations" "affinity" -}}
{{- $groups := list -}}
{{- range $key, $own := .Values.shardGroups | default (dict "all" (dict "shards" list)) -}}
  {{- $group := deepCopy $shared -}}
  {{- range $field, $value := $own }}{{ $_ := set $group $field $value }}{{ end -}}
  {{- $name := $release -}}
  {{- if and $own.shards (not (has "default" $own.shards)) -}}
    {{- $name = printf "%s-%s" $release $key | include "muster.fit" -}}
  {{- end -}}
  {{- $_ := set $group "name" $name -}}
  {{- $_ := set $group "job" (include "muster.qualify" (list $.Release.Namespace $name)) -}}
  {{- $_ := set $group "selector" (set (include "muster.labels" $ | fromYaml) "muster.scheduler/deployment" $name) -}}
  {{- $_ := set $group "lease" (include "muster.replacesKubeScheduler" $ | empty | ternary $name "kube-scheduler") -}}
  {{- $groups = append $groups $group -}}
{{- end -}}
{{ toJson $groups }}
{{- end }}

{{/* A JSON list. */}}
{{- define "muster.schedulerNames" -}}
{{ prepend (.Values.extraSchedulerNames | default list) .Values.schedulerName | uniq | toJson }}
{{- end }}

{{/* Not empty if muster has to take turns with the cluster's own scheduler, on that one's Lease. */}}
{{- define "muster.replacesKubeScheduler" -}}
{{ if and (include "muster.schedulerNames" . | fromJsonArray | has "default-scheduler") (not .Values.shardGroups) }}yes{{ end }}
{{- end }}

{{- define "muster.leaseNamespace" -}}
{{ include "muster.replacesKubeScheduler" . | empty | ternary .Release.Namespace "kube-system" }}
{{- end }}

{{/* The config's settings of GpuSharing, as JSON. Naming the plugin switches it on. */}}
{{- define "muster.sharing" -}}
{{- $plugins := (.Values.config).plugins | default dict -}}
{{- $sharing := dict "enabled" (hasKey $plugins "GpuSharing") "reservation" "pod" -}}
{{- range $field, $value := $plugins.GpuSharing -}}
  {{- if not (kindIs "invalid" $value) }}{{ $_ := set $sharing $field $value }}{{ end -}}
{{- end -}}
{{ toJson $sharing }}
{{- end }}

{{- define "muster.gpuNamespace" -}}
{{- $configured := (include "muster.sharing" . | fromJson).namespace -}}
{{ coalesce .Values.gpuNamespace.name $configured (printf "%s-gpus" (include "muster.clusterName" .)) }}
{{- end }}

{{/* The values under `rbac` as JSON, with each `auto` settled by the config. */}}
{{- define "muster.grants" -}}
{{- $sharing := include "muster.sharing" . | fromJson -}}
{{- $telemetry := (.Values.config).telemetry | default dict -}}
{{- $needs := dict
      "evictions" (ne (toString (.Values.config).evict) "none")
      "pastUse" (.Values.config).usageHalfLife
      "gpuPods" (and $sharing.enabled (or (eq (toString $sharing.reservation) "pod") $sharing.standInPods))
      "admission" (and $sharing.enabled $sharing.admission)
      "customMetrics" (and $telemetry (not $telemetry.prometheus))
      "tasPolicies" $telemetry.tasPolicies
      "nodeLabels" (or $telemetry.label $telemetry.tasPolicies)
      "defaultSpread" .Values.kubeSchedulerConfiguration -}}
{{- $grants := deepCopy .Values.rbac -}}
{{- range $switch, $needed := $needs -}}
  {{- if not (get $grants $switch | kindIs "bool") }}{{ $_ := set $grants $switch (not (empty $needed)) }}{{ end -}}
{{- end -}}
{{- /* Reservation pods outlast the setting that made them, until their sharers end. */ -}}
{{- $_ := set $grants "gpuNamespace" (or $grants.gpuPods (hasKey ((.Values.config).plugins | default dict) "GpuSharing")) -}}
{{ toJson $grants }}
{{- end }}

{{/* Takes the root and a file's path, and gives its text with this release's jobs filled in. */}}
{{- define "muster.forJobs" -}}
{{- $jobs := list -}}
{{- range include "muster.groups" .root | fromJsonArray }}{{ $jobs = append $jobs .job }}{{ end -}}
{{- $text := .root.Files.Get .path | required (printf "the chart lacks %s" .path) -}}
{{ replace "MUSTER_JOB" (.root.Values.monitoring.jobPattern | default (join "|" $jobs)) $text }}
{{- end }}
