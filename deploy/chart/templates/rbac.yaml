{{- /* Takes the root, a name, a list of subjects, and for a Role its namespace. */ -}}
{{- define "muster.binding" -}}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "muster.metadata" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote .name }}}
subjects: {{- toYaml .subjects | nindent 2 }}
{{- end }}

{{- $release := include "muster.name" . }}
{{- $clusterName := include "muster.clusterName" . }}
{{- $grants := include "muster.grants" . | fromJson }}
{{- $account := list (dict "kind" "ServiceAccount" "name" $release "namespace" .Release.Namespace) }}
{{- $scheduler := dict "root" . "name" $clusterName "subjects" $account -}}
apiVersion: v1
kind: ServiceAccount
{{ include "muster.metadata" (dict "root" . "name" $release "namespace" .Release.Namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "muster.metadata" $scheduler }}
rules:
  - {apiGroups: [""], resources: [pods, nodes], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods/binding], verbs: [create]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ quote $clusterName }}]
    verbs: [get{{ if $grants.admission }}, update{{ end }}]
  {{- if $grants.evictions }}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  {{- end }}
  {{- if $grants.objects }}
  - {apiGroups: [muster.scheduler], resources: [queues, schedulingshards, schedulerconfigs], verbs: [list, watch]}
  - apiGroups: [muster.scheduler]
    resources: [queues/status, schedulingshards/status, schedulerconfigs/status]
    verbs: [patch]
  {{- end }}
  {{- if $grants.volumes }}
  - {apiGroups: [""], resources: [persistentvolumes, persistentvolumeclaims], verbs: [get, list, watch, patch]}
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
  {{- end }}
  {{- if $grants.devices }}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceslices], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get, list, watch, patch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/status, resourceclaims/binding], verbs: [patch]}
  {{- end }}
  {{- if $grants.defaultSpread }}
  - {apiGroups: [""], resources: [services, replicationcontrollers], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [list, watch]}
  {{- end }}
  {{- if $grants.customMetrics }}
  - {apiGroups: [custom.metrics.k8s.io], resources: ["*"], verbs: [get]}
  {{- end }}
  {{- if $grants.tasPolicies }}
  - {apiGroups: [telemetry.intel.com], resources: [taspolicies], verbs: [list, watch]}
  {{- end }}
  {{- if $grants.nodeLabels }}
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
  {{- end }}
  {{- if $grants.frameworks }}
  {{- /* muster reads a Volcano PodGroup's owner to learn whether it names muster. */}}
  {{- $verbs := $grants.volcano | ternary "[get, list, watch]" "[list, watch]" }}
  - {apiGroups: [batch], resources: [jobs], verbs: {{ $verbs }}}
  - {apiGroups: [apps], resources: [statefulsets], verbs: {{ $verbs }}}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: {{ $verbs }}}
  - {apiGroups: [kubeflow.org], resources: [pytorchjobs, tfjobs, mpijobs], verbs: {{ $verbs }}}
  - {apiGroups: [trainer.kubeflow.org], resources: [trainjobs], verbs: {{ $verbs }}}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: {{ $verbs }}}
  - {apiGroups: [ray.io], resources: [rayclusters], verbs: {{ $verbs }}}
  {{- end }}
  {{- if $grants.podGroups }}
  - {apiGroups: [scheduling.k8s.io], resources: [podgroups, workloads], verbs: [list, watch]}
  - {apiGroups: [scheduling.x-k8s.io], resources: [podgroups], verbs: [list, watch]}
  {{- end }}
  {{- if $grants.kai }}
  - {apiGroups: [scheduling.run.ai], resources: [podgroups, queues], verbs: [list, watch]}
  {{- end }}
  {{- if $grants.volcano }}
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups, queues], verbs: [list, watch]}
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups, podgroups/status], verbs: [patch]}
  - {apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [get]}
  {{- end }}
  {{- with .Values.rbac.extraRules }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
---
{{ include "muster.binding" $scheduler }}
---
{{- $leases := list }}
{{- $usage := list }}
{{- range include "muster.groups" . | fromJsonArray }}
  {{- $leases = append $leases .lease }}
  {{- $usage = append $usage (printf "%s-usage" .lease) }}
{{- end }}
{{- $leader := dict "root" . "name" (printf "%s-leader" $clusterName) "namespace" (include "muster.leaseNamespace" .) "subjects" $account }}
# RBAC cannot limit `create` to a name.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "muster.metadata" $leader }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: {{ toJson $leases }}, verbs: [get, update]}
  {{- if $grants.pastUse }}
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: {{ toJson $usage }}, verbs: [get, patch]}
  {{- end }}
---
{{ include "muster.binding" $leader }}
