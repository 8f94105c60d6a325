# Each team may use half of the GPUs and no more, so nothing is ever evicted.
apiVersion: muster.scheduler/v1
kind: Queue
metadata: {name: speech}
spec: {quota: {nvidia.com/gpu: 4}, limit: {nvidia.com/gpu: 4}}
---
apiVersion: muster.scheduler/v1
kind: Queue
metadata: {name: vision}
spec: {quota: {nvidia.com/gpu: 4}, limit: {nvidia.com/gpu: 4}}
