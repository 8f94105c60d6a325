# Prometheus rules for muster. In each selector, the job is a placeholder that the chart fills in.
groups:
  - name: muster
    rules:
      - alert: MusterAbsent
        # The second part is for one group of shards among several.
        expr: |
          absent(muster_config_valid{job=~"MUSTER_JOB"})
          or count by (job) (max_over_time(muster_config_valid{job=~"MUSTER_JOB"}[6h]))
          unless count by (job) (muster_config_valid{job=~"MUSTER_JOB"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Prometheus reaches no replica of muster {{ $labels.job }}.
          description: Check that its pods run. If they do, check that Prometheus may get the nonResourceURL /metrics.
      - alert: MusterNoLeader
        expr: |
          max by (name) (
            leader_election_master_status{job=~"MUSTER_JOB"}
            unless on (job, instance) muster_dry_run_actions_total{job=~"MUSTER_JOB"}
          ) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica holds the Lease {{ $labels.name }}, so its pods are not scheduled.
          description: Look at the holder of the Lease, and in the replicas' logs for a refusal to update it.
      - alert: MusterConfigRefused
        expr: min(muster_config_valid{job=~"MUSTER_JOB"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: muster refuses its config file, and keeps the last good one.
          description: Mend the line that the log names. A replica that restarts before then will not come up.
      - alert: MusterObjectRefused
        expr: max by (kind) (muster_config_objects_refused{job=~"MUSTER_JOB"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: muster refuses {{ $value }} object(s) of kind {{ $labels.kind }}.
          description: Mend what the Accepted condition in the object's status names. The new pods of a refused queue or shard wait.
      - alert: MusterApiErrors
        expr: |
          sum by (verb, resource, code) (rate(muster_api_errors_total{job=~"MUSTER_JOB"}[5m])) > 0.02
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: muster's requests to {{ $labels.verb }} {{ $labels.resource }} keep failing ({{ $labels.code }}).
          description: For 401 and 403, check its service account and roles. Otherwise check the API server and the admission webhooks. The log has the server's message.
      - alert: MusterQueueWaitsBelowQuota
        # All that waits would fit the quota, and the share shows that some of it could start.
        expr: |
          max by (queue, resource) (
            (muster_queue_used{job=~"MUSTER_JOB", resource=~".+/gpu"} < muster_queue_share{job=~"MUSTER_JOB"})
            + (muster_queue_waiting{job=~"MUSTER_JOB"} > 0)
            <= muster_queue_quota{job=~"MUSTER_JOB"}
          )
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Queue {{ $labels.queue }} waits for {{ $labels.resource }} that its quota guarantees.
          description: Run `muster explain` on a waiting pod. Quotas may add up to more than the cluster, or a disruption budget or minRuntime may protect the borrowers.
      - alert: MusterGpusStranded
        expr: |
          sum by (model) (muster_gpus_stranded{job=~"MUSTER_JOB"}) / sum by (model) (muster_gpus{job=~"MUSTER_JOB"}) > 0.2
          and on () max(muster_queue_waiting{job=~"MUSTER_JOB", resource=~".+/gpu"}) > 0
        for: 2h
        labels: {severity: info}
        annotations:
          summary: Over a fifth of the {{ $labels.model }} GPUs are stranded while pods wait for GPUs.
          description: See the reason label of muster_gpus_stranded. Uncordon or repair nodes, or keep pods without GPUs off these nodes.
      - alert: MusterForeignBindings
        expr: sum by (profile) (increase(muster_foreign_bindings_total{job=~"MUSTER_JOB"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Something else binds pods that name the scheduler {{ $labels.profile }}.
          description: Stop the other scheduler of that name, or the second muster that has another Lease. Together they can overfill nodes.
