# Each team is guaranteed half of the GPUs, and may borrow what the other leaves idle.
apiVersion: muster.scheduler/v1
kind: Queue
metadata: {name: speech}
spec: {quota: {nvidia.com/gpu: 4}}
---
apiVersion: muster.scheduler/v1
kind: Queue
metadata: {name: vision}
spec: {quota: {nvidia.com/gpu: 4}}
