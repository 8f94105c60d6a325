# An example for `muster --config=config/example.yaml`. docs/configuration.md describes every field.
apiVersion: muster.scheduler/v1
kind: SchedulerConfig
spec:
  plugins:
    GpuPacking:
      weight: 10
  reserveAfter: 15m
---
# Is guaranteed 16 GPUs, never holds more than 32, and has a double share between.
apiVersion: muster.scheduler/v1
kind: Queue
metadata:
  name: research
spec:
  quota:
    nvidia.com/gpu: 16
  limit:
    nvidia.com/gpu: 32
  weight: 2
  minRuntime: 10m
  maxRuntimeLimit: 7d
---
# A team within research. Its users take turns, and it holds at most 8 of the H100s.
apiVersion: muster.scheduler/v1
kind: Queue
metadata:
  name: vision
spec:
  parent: research
  namespaces: [vision, vision-dev]
  userLabel: example.com/user
  defaultMaxRuntime: 1d
  quota:
    nvidia.com/gpu: 8
  gpuModels:
    NVIDIA-H100-80GB-HBM3:
      limit:
        nvidia.com/gpu: 8
---
apiVersion: muster.scheduler/v1
kind: Queue
metadata:
  name: product
spec:
  quota:
    nvidia.com/gpu: 8
    cpu: 96
    memory: 768Gi
  shards:
    serving:
      priority: 10
---
# Serving nodes spread their pods, so that losing one node costs few replicas.
apiVersion: muster.scheduler/v1
kind: SchedulingShard
metadata:
  name: serving
spec:
  nodeSelector:
    matchLabels:
      pool: serving
  plugins:
    GpuPacking:
      strategy: Spread
    NodeResourcesFit:
      strategy: LeastAllocated
