---
# Source: muster/crds/muster.yaml
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.muster.scheduler
spec:
  group: muster.scheduler
  scope: Cluster
  names:
    kind: Queue
    listKind: QueueList
    plural: queues
    singular: queue
    shortNames: [mq]
    categories: [muster]
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Parent, type: string, jsonPath: .spec.parent}
        - {name: GPU-Quota, type: number, jsonPath: .status.gpus.quota}
        - {name: GPU-Share, type: number, jsonPath: .status.gpus.share}
        - {name: GPUs-Used, type: number, jsonPath: .status.gpus.used}
        - {name: GPUs-Waiting, type: number, jsonPath: .status.gpus.waiting}
        - {name: Gangs-Waiting, type: integer, jsonPath: .status.waitingGangs}
        - {name: Accepted, type: string, jsonPath: ".status.conditions[?(@.type==\"Accepted\")].status"}
        - {name: Message, type: string, jsonPath: ".status.conditions[?(@.type==\"Accepted\")].message", priority: 1}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A team's share of the cluster. Its status counts the queues below it too.
          type: object
          x-kubernetes-validations:
            - rule: size(self.metadata.name) <= 63
              message: pods give the name in a label, so it has at most 63 characters
            - rule: "!has(self.spec) || !has(self.spec.parent) || self.spec.parent != self.metadata.name"
              message: a queue cannot be its own parent
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata:
              type: object
              properties:
                name: {type: string, maxLength: 253}
            spec:
              type: object
              properties:
                quota:
                  description: Guaranteed, and lent while idle.
                  type: object
                  maxProperties: 256
                  x-kubernetes-validations:
                    - rule: "self.all(name, name in ['cpu', 'memory', 'ephemeral-storage', 'pods'] || name.startsWith('hugepages-') || name.contains('/') && !name.startsWith('requests.') && !name.startsWith('limits.'))"
                      message: must name resources as pods ask for them, such as cpu, memory or nvidia.com/gpu
                  additionalProperties: {x-kubernetes-int-or-string: true, minimum: 0, pattern: '^[+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$'}
                limit:
                  description: Never exceeded. A resource that is not listed is unlimited.
                  type: object
                  maxProperties: 256
                  x-kubernetes-validations:
                    - rule: "self.all(name, name in ['cpu', 'memory', 'ephemeral-storage', 'pods'] || name.startsWith('hugepages-') || name.contains('/') && !name.startsWith('requests.') && !name.startsWith('limits.'))"
                      message: must name resources as pods ask for them, such as cpu, memory or nvidia.com/gpu
                  additionalProperties: {x-kubernetes-int-or-string: true, minimum: 0, pattern: '^[+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$'}
                weight:
                  description: "The queue's share of what is left after quotas. Default: 1."
                  type: number
                  minimum: 0
                parent:
                  description: The Queue above this one.
                  type: string
                  maxLength: 63
                priority:
                  description: "Higher tiers take the surplus first. Default: 0."
                  type: integer
                  minimum: -2147483648
                  maximum: 2147483647
                shards:
                  description: Terms by shard.
                  type: object
                  maxProperties: 64
                  additionalProperties:
                    type: object
                    properties:
                      quota:
                        description: Holds beside the queue's total.
                        type: object
                        maxProperties: 256
                        x-kubernetes-validations:
                          - rule: "self.all(name, name in ['cpu', 'memory', 'ephemeral-storage', 'pods'] || name.startsWith('hugepages-') || name.contains('/') && !name.startsWith('requests.') && !name.startsWith('limits.'))"
                            message: must name resources as pods ask for them, such as cpu, memory or nvidia.com/gpu
                        additionalProperties: {x-kubernetes-int-or-string: true, minimum: 0, pattern: '^[+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$'}
                      limit:
                        description: Holds beside the queue's total.
                        type: object
                        maxProperties: 256
                        x-kubernetes-validations:
                          - rule: "self.all(name, name in ['cpu', 'memory', 'ephemeral-storage', 'pods'] || name.startsWith('hugepages-') || name.contains('/') && !name.startsWith('requests.') && !name.startsWith('limits.'))"
                            message: must name resources as pods ask for them, such as cpu, memory or nvidia.com/gpu
                        additionalProperties: {x-kubernetes-int-or-string: true, minimum: 0, pattern: '^[+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$'}
                      weight:
                        description: Replaces the queue's own here.
                        type: number
                        minimum: 0
                      priority:
                        description: Replaces the queue's own here.
                        type: integer
                        minimum: -2147483648
                        maximum: 2147483647
                gpuModels:
                  description: Terms by value of the node label that gpuModelLabel names.
                  type: object
                  maxProperties: 64
                  additionalProperties:
                    type: object
                    properties:
                      quota:
                        description: Holds beside the queue's total.
                        type: object
                        maxProperties: 256
                        x-kubernetes-validations:
                          - rule: "self.all(name, name in ['cpu', 'memory', 'ephemeral-storage', 'pods'] || name.startsWith('hugepages-') || name.contains('/') && !name.startsWith('requests.') && !name.startsWith('limits.'))"
                            message: must name resources as pods ask for them, such as cpu, memory or nvidia.com/gpu
                        additionalProperties: {x-kubernetes-int-or-string: true, minimum: 0, pattern: '^[+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$'}
                      limit:
                        description: Holds beside the queue's total.
                        type: object
                        maxProperties: 256
                        x-kubernetes-validations:
                          - rule: "self.all(name, name in ['cpu', 'memory', 'ephemeral-storage', 'pods'] || name.startsWith('hugepages-') || name.contains('/') && !name.startsWith('requests.') && !name.startsWith('limits.'))"
                            message: must name resources as pods ask for them, such as cpu, memory or nvidia.com/gpu
                        additionalProperties: {x-kubernetes-int-or-string: true, minimum: 0, pattern: '^[+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$'}
                      weight:
                        description: Replaces the queue's own here.
                        type: number
                        minimum: 0
                      priority:
                        description: Replaces the queue's own here.
                        type: integer
                        minimum: -2147483648
                        maximum: 2147483647
                namespaces:
                  description: "Who may use the queue and its children. Default: anyone."
                  type: array
                  maxItems: 10000
                  x-kubernetes-validations:
                    - rule: size(self) > 0
                      message: leave the field out to admit anyone, or set paused to admit nobody
                  items: {type: string, maxLength: 63, pattern: '^([a-z0-9]([-a-z0-9]*[a-z0-9])?)$'}
                paused:
                  description: New pods of the queue and its children wait.
                  type: boolean
                reclaimable:
                  description: With false, what the queue borrows stays its own until the pods end.
                  type: boolean
                minRuntime:
                  description: How long new work is protected from eviction, such as 30m.
                  type: string
                  maxLength: 64
                  pattern: '^(0|([0-9.]+d)?([0-9.]+(ns|us|ms|s|m|h))+|[0-9.]+d)$'
                defaultMaxRuntime:
                  description: The run time of a pod that declares none.
                  type: string
                  maxLength: 64
                  pattern: '^(0|([0-9.]+d)?([0-9.]+(ns|us|ms|s|m|h))+|[0-9.]+d)$'
                  x-kubernetes-validations:
                    - rule: self.matches('[1-9]')
                      message: must be more than 0; for none, leave the field out
                maxRuntimeLimit:
                  description: A pod that declares a longer run time waits.
                  type: string
                  maxLength: 64
                  pattern: '^(0|([0-9.]+d)?([0-9.]+(ns|us|ms|s|m|h))+|[0-9.]+d)$'
                  x-kubernetes-validations:
                    - rule: self.matches('[1-9]')
                      message: must be more than 0; for none, leave the field out
                userLabel:
                  description: Pods with different values of this label take turns.
                  type: string
                  maxLength: 317
                  pattern: '^(([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)$'
            status:
              type: object
              properties:
                used:
                  description: What counts against the quota.
                  type: object
                  additionalProperties: {type: string}
                share:
                  description: The queue's fair share.
                  type: object
                  additionalProperties: {type: string}
                waiting:
                  description: What its waiting pods ask for.
                  type: object
                  additionalProperties: {type: string}
                gpus:
                  description: Of all vendors together.
                  type: object
                  properties:
                    quota: {type: number}
                    used: {type: number}
                    share: {type: number}
                    waiting: {type: number}
                runningPods: {type: integer}
                waitingPods: {type: integer}
                waitingGangs:
                  description: A lone pod is a gang of one.
                  type: integer
                observedGeneration:
                  description: The generation that muster last read.
                  type: integer
                conditions:
                  description: Accepted says whether the object is in force, and why not.
                  type: array
                  items:
                    type: object
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string}
                      observedGeneration: {type: integer}
                    required: [type, status]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: schedulingshards.muster.scheduler
spec:
  group: muster.scheduler
  scope: Cluster
  names:
    kind: SchedulingShard
    listKind: SchedulingShardList
    plural: schedulingshards
    singular: schedulingshard
    shortNames: [mshard]
    categories: [muster]
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Nodes, type: integer, jsonPath: .status.nodes}
        - {name: GPUs, type: number, jsonPath: .status.gpus}
        - {name: Owner, type: string, jsonPath: .status.owner}
        - {name: Leader, type: string, jsonPath: .status.leader, priority: 1}
        - {name: Accepted, type: string, jsonPath: ".status.conditions[?(@.type==\"Accepted\")].status"}
        - {name: Message, type: string, jsonPath: ".status.conditions[?(@.type==\"Accepted\")].message", priority: 1}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A set of nodes, and plugin settings for it.
          type: object
          x-kubernetes-validations:
            - rule: size(self.metadata.name) <= 63
              message: pods give the name in a label, so it has at most 63 characters
            - rule: self.metadata.name != 'default' || !has(self.spec) || !has(self.spec.nodeSelector)
              message: the shard default holds the nodes that no other matches, so it takes no nodeSelector
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata:
              type: object
              properties:
                name: {type: string, maxLength: 253}
            spec:
              type: object
              properties:
                nodeSelector:
                  description: A node belongs to the first shard by name that matches it.
                  type: object
                  properties:
                    matchLabels:
                      type: object
                      maxProperties: 64
                      additionalProperties: {type: string, maxLength: 63, pattern: '^(|[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)$'}
                    matchExpressions:
                      type: array
                      maxItems: 64
                      items:
                        type: object
                        x-kubernetes-validations:
                          - rule: "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)"
                            message: In and NotIn need values, and Exists and DoesNotExist take none
                        properties:
                          key: {type: string, maxLength: 317, pattern: '^(([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)$'}
                          operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                          values:
                            type: array
                            maxItems: 10000
                            items: {type: string, maxLength: 63, pattern: '^(|[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)$'}
                        required: [key, operator]
                plugins:
                  description: Overrides of the SchedulerConfig's, field by field.
                  type: object
                  properties:
                    NodeUnschedulable:
                      type: object
                      nullable: true
                      properties:
                        enabled:
                          type: boolean
                          x-kubernetes-validations:
                            - rule: self
                              message: this plugin enforces a constraint, and cannot be disabled
                    TaintToleration:
                      type: object
                      nullable: true
                      properties:
                        enabled: {type: boolean}
                        weight: {type: integer, minimum: 0, maximum: 1000000}
                    RuntimeClass:
                      type: object
                      nullable: true
                      properties:
                        enabled:
                          type: boolean
                          x-kubernetes-validations:
                            - rule: self
                              message: this plugin enforces a constraint, and cannot be disabled
                    NodeAffinity:
                      type: object
                      nullable: true
                      properties:
                        enabled: {type: boolean}
                        weight: {type: integer, minimum: 0, maximum: 1000000}
                    NodePorts:
                      type: object
                      nullable: true
                      properties:
                        enabled:
                          type: boolean
                          x-kubernetes-validations:
                            - rule: self
                              message: this plugin enforces a constraint, and cannot be disabled
                    NodeResourcesFit:
                      type: object
                      nullable: true
                      properties:
                        enabled: {type: boolean}
                        weight: {type: integer, minimum: 0, maximum: 1000000}
                        strategy: {type: string, enum: [MostAllocated, LeastAllocated]}
                    VolumeRestrictions:
                      type: object
                      nullable: true
                      properties:
                        enabled:
                          type: boolean
                          x-kubernetes-validations:
                            - rule: self
                              message: this plugin enforces a constraint, and cannot be disabled
                    NodeVolumeLimits:
                      type: object
                      nullable: true
                      properties:
                        enabled:
                          type: boolean
                          x-kubernetes-validations:
                            - rule: self
                              message: this plugin enforces a constraint, and cannot be disabled
                    VolumeBinding:
                      type: object
                      nullable: true
                      properties:
                        enabled:
                          type: boolean
                          x-kubernetes-validations:
                            - rule: self
                              message: this plugin enforces a constraint, and cannot be disabled
                    VolumeZone:
                      type: object
                      nullable: true
                      properties:
                        enabled:
                          type: boolean
                          x-kubernetes-validations:
                            - rule: self
                              message: this plugin enforces a constraint, and cannot be disabled
                    PodTopologySpread:
                      type: object
                      nullable: true
                      properties:
                        enabled: {type: boolean}
                        weight: {type: integer, minimum: 0, maximum: 1000000}
                    InterPodAffinity:
                      type: object
                      nullable: true
                      properties:
                        enabled: {type: boolean}
                        weight: {type: integer, minimum: 0, maximum: 1000000}
                    DynamicResources:
                      type: object
                      nullable: true
                      properties:
                        enabled:
                          type: boolean
                          x-kubernetes-validations:
                            - rule: self
                              message: this plugin enforces a constraint, and cannot be disabled
                    NodeResourcesBalancedAllocation:
                      type: object
                      nullable: true
                      properties:
                        enabled: {type: boolean}
                        weight: {type: integer, minimum: 0, maximum: 1000000}
                    ImageLocality:
                      type: object
                      nullable: true
                      properties:
                        enabled: {type: boolean}
                        weight: {type: integer, minimum: 0, maximum: 1000000}
                    PoolLimit:
                      type: object
                      nullable: true
                      properties:
                        enabled:
                          type: boolean
                          x-kubernetes-validations:
                            - rule: self
                              message: this plugin enforces a constraint, and cannot be disabled
                    GpuPacking:
                      type: object
                      nullable: true
                      properties:
                        enabled: {type: boolean}
                        weight: {type: integer, minimum: 0, maximum: 1000000}
                        strategy: {type: string, enum: [ExpectedWaste, BinPack, Spread]}
            status:
              type: object
              properties:
                nodes: {type: integer}
                gpus: {type: number}
                owner:
                  description: The Lease of the processes that last served the shard.
                  type: string
                leader:
                  description: Which of those did.
                  type: string
                observedGeneration:
                  description: The generation that muster last read.
                  type: integer
                conditions:
                  description: Accepted says whether the object is in force, and why not.
                  type: array
                  items:
                    type: object
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string}
                      observedGeneration: {type: integer}
                    required: [type, status]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: schedulerconfigs.muster.scheduler
spec:
  group: muster.scheduler
  scope: Cluster
  names:
    kind: SchedulerConfig
    listKind: SchedulerConfigList
    plural: schedulerconfigs
    singular: schedulerconfig
    shortNames: [mconfig]
    categories: [muster]
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Accepted, type: string, jsonPath: ".status.conditions[?(@.type==\"Accepted\")].status"}
        - {name: Message, type: string, jsonPath: ".status.conditions[?(@.type==\"Accepted\")].message", priority: 1}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: The settings of the scheduler that it is named after.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata:
              type: object
              properties:
                name: {type: string, maxLength: 253}
            spec:
              type: object
              properties:
                plugins:
                  description: Settings by plugin name.
                  type: object
                  properties:
                    PrioritySort:
                      type: object
                      nullable: true
                      properties:
                        enabled: {type: boolean}
                    FairShare:
                      type: object
                      nullable: true
                      properties:
                        enabled: {type: boolean}
                    NodeUnschedulable:
                      type: object
                      nullable: true
                      properties:
                        enabled:
                          type: boolean
                          x-kubernetes-validations:
                            - rule: self
                              message: this plugin enforces a constraint, and cannot be disabled
                    TaintToleration:
                      type: object
                      nullable: true
                      properties:
                        enabled: {type: boolean}
                        weight: {type: integer, minimum: 0, maximum: 1000000}
                    RuntimeClass:
                      type: object
                      nullable: true
                      properties:
                        enabled:
                          type: boolean
                          x-kubernetes-validations:
                            - rule: self
                              message: this plugin enforces a constraint, and cannot be disabled
                    NodeAffinity:
                      type: object
                      nullable: true
                      properties:
                        enabled: {type: boolean}
                        weight: {type: integer, minimum: 0, maximum: 1000000}
                    NodePorts:
                      type: object
                      nullable: true
                      properties:
                        enabled:
                          type: boolean
                          x-kubernetes-validations:
                            - rule: self
                              message: this plugin enforces a constraint, and cannot be disabled
                    NodeResourcesFit:
                      type: object
                      nullable: true
                      properties:
                        enabled: {type: boolean}
                        weight: {type: integer, minimum: 0, maximum: 1000000}
                        strategy: {type: string, enum: [MostAllocated, LeastAllocated]}
                    VolumeRestrictions:
                      type: object
                      nullable: true
                      properties:
                        enabled:
                          type: boolean
                          x-kubernetes-validations:
                            - rule: self
                              message: this plugin enforces a constraint, and cannot be disabled
                    NodeVolumeLimits:
                      type: object
                      nullable: true
                      properties:
                        enabled:
                          type: boolean
                          x-kubernetes-validations:
                            - rule: self
                              message: this plugin enforces a constraint, and cannot be disabled
                    VolumeBinding:
                      type: object
                      nullable: true
                      properties:
                        enabled:
                          type: boolean
                          x-kubernetes-validations:
                            - rule: self
                              message: this plugin enforces a constraint, and cannot be disabled
                    VolumeZone:
                      type: object
                      nullable: true
                      properties:
                        enabled:
                          type: boolean
                          x-kubernetes-validations:
                            - rule: self
                              message: this plugin enforces a constraint, and cannot be disabled
                    PodTopologySpread:
                      type: object
                      nullable: true
                      properties:
                        enabled: {type: boolean}
                        weight: {type: integer, minimum: 0, maximum: 1000000}
                    InterPodAffinity:
                      type: object
                      nullable: true
                      properties:
                        enabled: {type: boolean}
                        weight: {type: integer, minimum: 0, maximum: 1000000}
                    DynamicResources:
                      type: object
                      nullable: true
                      properties:
                        enabled:
                          type: boolean
                          x-kubernetes-validations:
                            - rule: self
                              message: this plugin enforces a constraint, and cannot be disabled
                    NodeResourcesBalancedAllocation:
                      type: object
                      nullable: true
                      properties:
                        enabled: {type: boolean}
                        weight: {type: integer, minimum: 0, maximum: 1000000}
                    ImageLocality:
                      type: object
                      nullable: true
                      properties:
                        enabled: {type: boolean}
                        weight: {type: integer, minimum: 0, maximum: 1000000}
                    QueueAccess:
                      type: object
                      nullable: true
                      properties:
                        enabled:
                          type: boolean
                          x-kubernetes-validations:
                            - rule: self
                              message: this plugin enforces a constraint, and cannot be disabled
                    QueueLimit:
                      type: object
                      nullable: true
                      properties:
                        enabled:
                          type: boolean
                          x-kubernetes-validations:
                            - rule: self
                              message: this plugin enforces a constraint, and cannot be disabled
                    PoolLimit:
                      type: object
                      nullable: true
                      properties:
                        enabled:
                          type: boolean
                          x-kubernetes-validations:
                            - rule: self
                              message: this plugin enforces a constraint, and cannot be disabled
                    GpuPacking:
                      type: object
                      nullable: true
                      properties:
                        enabled: {type: boolean}
                        weight: {type: integer, minimum: 0, maximum: 1000000}
                        strategy: {type: string, enum: [ExpectedWaste, BinPack, Spread]}
                    GpuSharing:
                      type: object
                      nullable: true
                      properties:
                        enabled:
                          description: To name the plugin switches it on, unless this is false.
                          type: boolean
                        reservation:
                          description: With none, muster only assigns device numbers.
                          type: string
                          enum: [pod, none]
                        namespace:
                          description: "For reservation and stand-in pods. Default: kube-system."
                          type: string
                          maxLength: 63
                          pattern: '^([a-z0-9]([-a-z0-9]*[a-z0-9])?)$'
                        image:
                          description: "Of those pods. Default: muster's own."
                          type: string
                          maxLength: 1024
                        runtimeClassName:
                          description: Of reservation pods.
                          type: string
                          maxLength: 253
                        admission:
                          description: Runs the webhook that gives sharers their device reference.
                          type: boolean
                        standInPods:
                          description: Shows waiting sharers to autoscalers.
                          type: boolean
                evict:
                  description: Whose pods preemption may evict.
                  type: string
                  enum: [own, all, none]
                gangGracePeriod:
                  description: "How long a started gang may stay below its minimum. Default: 10m."
                  type: string
                  maxLength: 64
                  pattern: '^(0|([0-9.]+d)?([0-9.]+(ns|us|ms|s|m|h))+|[0-9.]+d)$'
                reserveAfter:
                  description: "How long a gang waits before room is held. Default: never."
                  type: string
                  maxLength: 64
                  pattern: '^(0|([0-9.]+d)?([0-9.]+(ns|us|ms|s|m|h))+|[0-9.]+d|[Nn]ever)$'
                maxReservations:
                  description: "How many gangs may hold room. Default: 4."
                  type: integer
                  minimum: 1
                  maximum: 64
                requireDeclaredQueue:
                  description: Pods outside the declared queues wait.
                  type: boolean
                gpuModelLabel:
                  description: The node label whose values a queue's gpuModels names.
                  type: string
                  maxLength: 317
                  pattern: '^(([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)$'
                usageHalfLife:
                  description: A queue's past use counts, and fades by half in this time.
                  type: string
                  maxLength: 64
                  pattern: '^(0|([0-9.]+d)?([0-9.]+(ns|us|ms|s|m|h))+|[0-9.]+d)$'
                  x-kubernetes-validations:
                    - rule: self.matches('[1-9]')
                      message: must be more than 0; for none, leave the field out
                consolidate:
                  description: Preemptible pods are moved so that a waiting gang fits.
                  type: boolean
                reclaimDelay:
                  description: "How long reclaim waits after a Queue object changes. Default: 5s."
                  type: string
                  maxLength: 64
                  pattern: '^(0|([0-9.]+d)?([0-9.]+(ns|us|ms|s|m|h))+|[0-9.]+d)$'
                telemetry:
                  description: Keeps pods off nodes, ranks nodes and labels them, by metrics.
                  type: object
                  properties:
                    prometheus:
                      description: Without it, metrics come from the custom metrics API.
                      type: object
                      properties:
                        url: {type: string, maxLength: 2048, pattern: '^https?://[^@?# ]+$'}
                        tlsConfig:
                          type: object
                          properties:
                            insecure: {type: boolean}
                            serverName: {type: string, maxLength: 253}
                            caFile: {type: string, maxLength: 4096}
                            certFile: {type: string, maxLength: 4096}
                            keyFile: {type: string, maxLength: 4096}
                            caData: {type: string, maxLength: 65536}
                            certData: {type: string, maxLength: 65536}
                            keyData: {type: string, maxLength: 65536}
                        bearerTokenFile: {type: string, maxLength: 4096}
                        nodeLabel:
                          description: "The label of a series that names its node. Default: node."
                          type: string
                          maxLength: 253
                        queries:
                          description: PromQL, by the name that rules give as their metric.
                          type: object
                          maxProperties: 256
                          additionalProperties: {type: string, maxLength: 16384}
                      required: [url]
                    period:
                      description: "How often metrics are read. Default: 5s."
                      type: string
                      maxLength: 64
                      pattern: '^(0|([0-9.]+d)?([0-9.]+(ns|us|ms|s|m|h))+|[0-9.]+d)$'
                    staleAfter:
                      description: "An older value counts as missing. Default: 2m."
                      type: string
                      maxLength: 64
                      pattern: '^(0|([0-9.]+d)?([0-9.]+(ns|us|ms|s|m|h))+|[0-9.]+d)$'
                    tasPolicies:
                      description: Follows TASPolicy objects, and the pod label telemetry-policy.
                      type: boolean
                    avoid:
                      description: No pod goes to a node for which one holds.
                      type: array
                      maxItems: 64
                      items:
                        type: object
                        properties:
                          metric: {type: string, maxLength: 253, pattern: '^[A-Za-z_:][A-Za-z0-9_:.-]*$'}
                          operator: {type: string, enum: [LessThan, GreaterThan, Equals]}
                          target: {type: number}
                        required: [metric, operator, target]
                    prefer:
                      description: Ranks nodes, with LessThan the lowest first.
                      type: object
                      properties:
                        metric: {type: string, maxLength: 253, pattern: '^[A-Za-z_:][A-Za-z0-9_:.-]*$'}
                        operator: {type: string, enum: [LessThan, GreaterThan]}
                      required: [metric, operator]
                    weight:
                      description: "Of the ranking, beside the plugins'. Default: 10."
                      type: integer
                      minimum: 0
                      maximum: 1000000
                    label:
                      description: Labels the nodes for which one holds.
                      type: array
                      maxItems: 64
                      items:
                        type: object
                        properties:
                          metric: {type: string, maxLength: 253, pattern: '^[A-Za-z_:][A-Za-z0-9_:.-]*$'}
                          operator: {type: string, enum: [LessThan, GreaterThan, Equals]}
                          target: {type: number}
                          labels:
                            type: object
                            maxProperties: 64
                            additionalProperties: {type: string, maxLength: 63}
                        required: [metric, operator, target, labels]
                intelGpus:
                  description: Fits requests for gpu.intel.com resources card by card.
                  type: boolean
                extenders:
                  description: As in a KubeSchedulerConfiguration.
                  type: array
                  maxItems: 16
                  items:
                    type: object
                    properties:
                      urlPrefix: {type: string, maxLength: 2048, pattern: '^https?://[^@?# ]+$'}
                      filterVerb: {type: string, maxLength: 253}
                      prioritizeVerb: {type: string, maxLength: 253}
                      bindVerb: {type: string, maxLength: 253}
                      preemptVerb: {type: string, maxLength: 253}
                      weight: {type: integer, minimum: 0, maximum: 2147483647}
                      enableHTTPS:
                        description: With no CA, the certificate is then not verified.
                        type: boolean
                      tlsConfig:
                        type: object
                        properties:
                          insecure: {type: boolean}
                          serverName: {type: string, maxLength: 253}
                          caFile: {type: string, maxLength: 4096}
                          certFile: {type: string, maxLength: 4096}
                          keyFile: {type: string, maxLength: 4096}
                          caData: {type: string, maxLength: 65536}
                          certData: {type: string, maxLength: 65536}
                          keyData: {type: string, maxLength: 65536}
                      httpTimeout:
                        description: "Default: 5s."
                        type: string
                        maxLength: 64
                        pattern: '^(0|([0-9.]+d)?([0-9.]+(ns|us|ms|s|m|h))+|[0-9.]+d)$'
                      nodeCacheCapable:
                        description: It is sent the nodes' names only.
                        type: boolean
                      managedResources:
                        description: "It sees only pods that request one of these. Default: all pods."
                        type: array
                        maxItems: 256
                        items:
                          type: object
                          properties:
                            name: {type: string, maxLength: 317}
                            ignoredByScheduler:
                              description: No node has to offer it.
                              type: boolean
                          required: [name]
                      ignorable:
                        description: Its pods are scheduled without it when it fails.
                        type: boolean
                    required: [urlPrefix]
            status:
              type: object
              properties:
                observedGeneration:
                  description: The generation that muster last read.
                  type: integer
                conditions:
                  description: Accepted says whether the object is in force, and why not.
                  type: array
                  items:
                    type: object
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string}
                      observedGeneration: {type: integer}
                    required: [type, status]

---
# Source: muster/templates/deployments.yaml
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: "muster"
  labels:
    app.kubernetes.io/instance: muster
    app.kubernetes.io/name: muster
value: 1000000000
description: For the muster scheduler's own pods.

---
# Source: muster/templates/deployments.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "muster"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: muster
    app.kubernetes.io/name: muster
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/instance: muster
      app.kubernetes.io/name: muster
      muster.scheduler/deployment: muster
---
# Source: muster/templates/access.yaml
# Whoever may create a token for this account may see the status page.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "muster-viewer"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: muster
    app.kubernetes.io/name: muster
automountServiceAccountToken: false
---
# Source: muster/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "muster"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: muster
    app.kubernetes.io/name: muster
---
# Source: muster/templates/config.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: "muster-config"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: muster
    app.kubernetes.io/name: muster
data:
  config.yaml: |
    ---
    apiVersion: muster.scheduler/v1
    kind: SchedulerConfig
    metadata:
      name: muster
    spec:
      plugins:
        GpuSharing:
          enabled: false
          namespace: muster-gpus

---
# Source: muster/templates/access.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "muster-viewer"
  labels:
    app.kubernetes.io/instance: muster
    app.kubernetes.io/name: muster
rules:
  - {nonResourceURLs: [/metrics], verbs: [get]}
---
# Source: muster/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "muster"
  labels:
    app.kubernetes.io/instance: muster
    app.kubernetes.io/name: muster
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
    resourceNames: ["muster"]
    verbs: [get]
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [muster.scheduler], resources: [queues, schedulingshards, schedulerconfigs], verbs: [list, watch]}
  - apiGroups: [muster.scheduler]
    resources: [queues/status, schedulingshards/status, schedulerconfigs/status]
    verbs: [patch]
  - {apiGroups: [""], resources: [persistentvolumes, persistentvolumeclaims], verbs: [get, list, watch, patch]}
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceslices], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get, list, watch, patch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/status, resourceclaims/binding], verbs: [patch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch]}
  - {apiGroups: [apps], resources: [statefulsets], verbs: [get, list, watch]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [get, list, watch]}
  - {apiGroups: [kubeflow.org], resources: [pytorchjobs, tfjobs, mpijobs], verbs: [get, list, watch]}
  - {apiGroups: [trainer.kubeflow.org], resources: [trainjobs], verbs: [get, list, watch]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [get, list, watch]}
  - {apiGroups: [ray.io], resources: [rayclusters], verbs: [get, list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [podgroups, workloads], verbs: [list, watch]}
  - {apiGroups: [scheduling.x-k8s.io], resources: [podgroups], verbs: [list, watch]}
  - {apiGroups: [scheduling.run.ai], resources: [podgroups, queues], verbs: [list, watch]}
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups, queues], verbs: [list, watch]}
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups, podgroups/status], verbs: [patch]}
  - {apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [get]}
---
# Source: muster/templates/access.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "muster-viewer"
  labels:
    app.kubernetes.io/instance: muster
    app.kubernetes.io/name: muster
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "muster-viewer"}
subjects:
  - kind: ServiceAccount
    name: muster-viewer
    namespace: kube-system
---
# Source: muster/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "muster"
  labels:
    app.kubernetes.io/instance: muster
    app.kubernetes.io/name: muster
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "muster"}
subjects:
  - kind: ServiceAccount
    name: muster
    namespace: kube-system
---
# Source: muster/templates/access.yaml
# The proxy carries none of the caller's rights: muster checks each question itself.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "muster-ask"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: muster
    app.kubernetes.io/name: muster
rules:
  - {apiGroups: [""], resources: [services/proxy], resourceNames: ["https:muster:https"], verbs: [get]}
---
# Source: muster/templates/rbac.yaml
# RBAC cannot limit `create` to a name.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "muster-leader"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: muster
    app.kubernetes.io/name: muster
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: ["muster"], verbs: [get, update]}
---
# Source: muster/templates/access.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "muster-ask"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: muster
    app.kubernetes.io/name: muster
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "muster-ask"}
subjects:
  - kind: Group
    name: system:authenticated

---
# Source: muster/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "muster-leader"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: muster
    app.kubernetes.io/name: muster
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "muster-leader"}
subjects:
  - kind: ServiceAccount
    name: muster
    namespace: kube-system

---
# Source: muster/templates/deployments.yaml
apiVersion: v1
kind: Service
metadata:
  name: "muster"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: muster
    app.kubernetes.io/name: muster
    muster.scheduler/job: muster
spec:
  selector:
    app.kubernetes.io/instance: muster
    app.kubernetes.io/name: muster
    muster.scheduler/deployment: muster
  ports:
    - {name: https, port: 10259, targetPort: https}
---
# Source: muster/templates/deployments.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "muster"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: muster
    app.kubernetes.io/name: muster
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/instance: muster
      app.kubernetes.io/name: muster
      muster.scheduler/deployment: muster
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: muster
        app.kubernetes.io/name: muster
        muster.scheduler/deployment: muster
    spec:
      serviceAccountName: "muster"
      priorityClassName: "muster"
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: muster
          image: "muster:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - --config=/etc/muster/config.yaml
            - --scheduler-name=muster
            - --leader-elect=true
            - --leader-elect-resource-namespace=kube-system
            - --leader-elect-resource-name=muster
            - --admission-service=kube-system/muster
            - -v=0
          env:
            - name: MUSTER_IMAGE
              value: "muster:0.1.0"
            - name: MUSTER_WEBHOOK
              value: "muster"
          ports:
            - {name: https, containerPort: 10259}
          livenessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /livez}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /readyz}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 250m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/muster, readOnly: true}
      volumes:
        - name: config
          configMap: {name: muster-config}
      nodeSelector:
        kubernetes.io/arch: amd64
        kubernetes.io/os: linux
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/instance: muster
                    app.kubernetes.io/name: muster
                    muster.scheduler/deployment: muster
---
# Source: muster/templates/flow-schemas.yaml
# A burst of bindings, muster's or anyone's, must not cost the leader its Lease.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: "muster-leader"
  labels:
    app.kubernetes.io/instance: muster
    app.kubernetes.io/name: muster
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 190
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: muster
            namespace: kube-system
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: ["kube-system"]
          verbs: [get, create, update]
---
# Source: muster/templates/flow-schemas.yaml
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: "muster"
  labels:
    app.kubernetes.io/instance: muster
    app.kubernetes.io/name: muster
spec:
  priorityLevelConfiguration: {name: workload-high}
  matchingPrecedence: 800
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: muster
            namespace: kube-system
      resourceRules:
        - {apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true, verbs: ["*"]}
      nonResourceRules:
        - {nonResourceURLs: ["*"], verbs: ["*"]}
