# docs/install.md explains these.

# No image is published. docs/packages.md says how to build and push one.
image:
  repository: muster
  tag: ""  # Default: the chart's appVersion.
  digest: ""  # sha256:..., which replaces the tag.
  pullPolicy: IfNotPresent
  pullSecrets: []  # Names of Secrets.

# Pods that name one of these are scheduled. Give each release its own.
schedulerName: muster
extraSchedulerNames: []

# These four make the config file, which muster reloads without a restart. See docs/configuration.md.
config: {}  # The SchedulerConfig's spec.
queues: {}  # Each Queue's spec, by name.
shards: {}  # Each SchedulingShard's spec, by name.
kubeSchedulerConfiguration: {}  # Its fields, such as `profiles`.

# Empty for one Deployment that serves every shard. Otherwise each group gets a Deployment, and `default`
# and each of `shards` must be in exactly one. A group may set its own replicas, resources, nodeSelector,
# tolerations and affinity.
#   general: {shards: [default]}
#   training: {shards: [a100, h100], replicas: 3}
shardGroups: {}
unservedShards: []  # Shards that are in no group on purpose, as while one moves between groups.

# Where reservation and stand-in pods go. Made only if the config names GpuSharing, or rbac.gpuPods is true.
gpuNamespace:
  name: ""  # Default: config.plugins.GpuSharing.namespace, or else one named after the release.
  create: true  # Uninstalling then deletes it, and so frees the GPUs that those pods hold.

rbac:
  # With `auto`, a permission is granted if the config above needs it. The chart cannot see a SchedulerConfig
  # object, so set `true` for what one switches on.
  evictions: auto  # Unless evict is none.
  pastUse: auto  # usageHalfLife
  gpuPods: auto  # GpuSharing's reservation: pod, or standInPods.
  admission: auto  # GpuSharing's admission.
  defaultSpread: auto  # kubeSchedulerConfiguration
  customMetrics: auto  # telemetry without prometheus.
  tasPolicies: auto  # telemetry.tasPolicies
  nodeLabels: auto  # telemetry.label or telemetry.tasPolicies. It allows any change to a node.
  # Without one of these, the pods that need it wait or are scheduled one by one. See docs/running.md.
  objects: true  # Queue, SchedulingShard and SchedulerConfig objects.
  volumes: true
  devices: true
  frameworks: true  # Jobs, StatefulSets, JobSet, Kubeflow, LeaderWorkerSet and Ray.
  podGroups: true  # Kubernetes' own, and coscheduling's.
  kai: true
  volcano: true
  extraRules: []  # Added to muster's ClusterRole.
  # Who may reach muster with `muster explain` and `muster queues`, and who may also use `muster status`.
  askers: [{kind: Group, name: "system:authenticated"}]
  viewers: []

replicas: 2
resources:
  requests: {cpu: 250m, memory: 256Mi}
nodeSelector: {kubernetes.io/os: linux, kubernetes.io/arch: amd64}
tolerations: []
affinity: {}  # Default: replicas prefer different nodes.
podLabels: {}
podAnnotations: {}
priorityClassName: ""  # Default: a class of the release's own, with the highest value that a user's may have.
verbosity: 0
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

podDisruptionBudget:
  enabled: true

# Puts muster's requests in the priority levels that kube-scheduler's are in.
flowSchema:
  enabled: true

# A ValidatingAdmissionPolicy: in the chosen namespaces, a pod that asks for GPUs must name muster.
gpuPolicy:
  enabled: false
  namespaces: []
  namespaceSelector: {}  # A label selector. With both, a namespace must match both.
  resources: [nvidia.com/gpu, nvidia.com/gpu.shared, amd.com/gpu, gpu.intel.com/i915, gpu.intel.com/xe]
  resourcePrefixes: [nvidia.com/mig-]
  resourceClaims: false  # Whether a pod with any ResourceClaim counts as asking for GPUs.
  otherSchedulerNames: []  # Accepted too.
  exemptUsers: []
  actions: [Deny]  # Or [Warn, Audit], to try it out.

# Another: in the chosen namespaces, the keys by which a pod was scheduled are fixed once it has a node.
# See docs/tenants.md.
tenantPolicy:
  enabled: false
  namespaces: []
  namespaceSelector: {}
  exemptUsers: []  # Such as the binder of a KAI that still runs.
  actions: [Deny]

# See docs/metrics.md. The first two need the Prometheus Operator's CRDs.
monitoring:
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  alerts:
    enabled: false
    labels: {}
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}
  jobPattern: ""  # A regular expression for muster's `job` label. Default: the ServiceMonitor's jobs.
