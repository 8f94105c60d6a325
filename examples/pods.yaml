# The vision team submits a gang of two, and a notebook that no node could hold.
apiVersion: v1
kind: PodList
items:
  - metadata:
      name: train-0
      namespace: vision
      labels: {muster.scheduler/gang: train}
      annotations: {muster.scheduler/min-members: "2"}
    spec: &worker
      schedulerName: muster
      containers: [{name: main, image: train, resources: {limits: {nvidia.com/gpu: 2}}}]
  - metadata:
      name: train-1
      namespace: vision
      labels: {muster.scheduler/gang: train}
      annotations: {muster.scheduler/min-members: "2"}
    spec: *worker
  - metadata: {name: notebook, namespace: vision}
    spec:
      schedulerName: muster
      containers: [{name: main, image: notebook, resources: {limits: {nvidia.com/gpu: 8}}}]
