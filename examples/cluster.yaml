# Two nodes of four GPUs. The speech team runs on six of them, two more than its quota.
apiVersion: v1
kind: NodeList
items:
  - metadata: {name: gpu-a}
    status: {capacity: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 4, pods: 110}}
  - metadata: {name: gpu-b}
    status: {capacity: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 4, pods: 110}}
---
apiVersion: v1
kind: PodList
items:
  - metadata: {name: asr, namespace: speech}
    spec:
      schedulerName: muster
      nodeName: gpu-a
      containers: [{name: main, image: asr, resources: {limits: {nvidia.com/gpu: 4}}}]
  - metadata: {name: sweep, namespace: speech}
    spec:
      schedulerName: muster
      nodeName: gpu-b
      containers: [{name: main, image: asr, resources: {limits: {nvidia.com/gpu: 2}}}]
