# An example for `muster --config=config/example.yaml`. docs/configuration.md describes every field.
apiVersion: muster.scheduler/v1
kind: SchedulerConfig
spec:
  plugins:
    GpuPacking:
      weight: 10
---
# Goes first while it uses 16 GPUs or fewer, never holds more than 32, and has a double share between.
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
