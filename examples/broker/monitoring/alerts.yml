# Each job is one cluster. A critical alert means that clients are failing, or soon will.
groups:
  - name: sluice
    rules:
      - alert: SluiceNoController
        expr: max by (job) (sluice_controller_reachable) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No node of {{ $labels.job }} can reach a controller.
          description: No leader can be replaced until a majority of the voters is running and connected.

      - alert: SluicePartitionsOffline
        expr: sum by (job) (sluice_partitions_offline) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions of {{ $labels.job }} have no leader."
          description: Start their brokers. sluice_partitions_waiting and the controller's log say which.

      - alert: SluicePartitionsUnderMinISR
        expr: sum by (job) (sluice_partitions_under_min_isr) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions of {{ $labels.job }} refuse writes with acks=all."
          description: They have fewer replicas in sync than min.insync.replicas. Start the missing brokers.

      - alert: SluiceDiskAlmostFull
        expr: sluice_disk_free_bytes / sluice_disk_size_bytes < 0.1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanizePercentage }} of its disk free."
          description: Add room, shorten retention or move partitions. sluice_log_size_bytes shows the largest topics.

      - alert: SluiceDiskUnresponsive
        expr: sluice_build_info unless on (job, instance) sluice_disk_free_bytes
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot measure its data directory."
          description: The file system has failed, hangs or is no longer mounted.

      - alert: SluiceLogFaults
        expr: increase(sluice_log_faults_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has failed to write a log, or has found one damaged."
          description: The node's own log names the file and the cause.

      - alert: SluiceNodeDown
        expr: up{job=~"sluice.*"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
          description: The partitions that it leads and the groups that it coordinates are missing from the figures.

      - alert: SluiceNodeCutOff
        expr: sluice_controller_reachable == 0 and on (job) sluice_controller_active == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach the controller."
          description: Check the network to the voters' control listeners, and the node's credentials.

      - alert: SluiceBrokerFenced
        expr: max by (job, broker) (sluice_broker_fenced) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Broker {{ $labels.broker }} of {{ $labels.job }} is fenced.
          description: Start it, or unregister it if it has gone for good.

      - alert: SluiceVoterBehind
        expr: max by (job, voter) (sluice_voter_up == 0 or sluice_voter_lag_entries > 1000)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Voter {{ $labels.voter }} of {{ $labels.job }} is not following the controller.
          description: The quorum can bear one failure fewer. Stop no other voter.

      - alert: SluicePartitionsUnderReplicated
        expr: sum by (job) (sluice_partitions_under_replicated) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} partitions of {{ $labels.job }} have a replica out of sync."
          description: sluice_replicas_out_of_sync shows on which running nodes.

      - alert: SluiceCopyStalled
        expr: |
          sum by (job, broker) (sluice_follower_missing_bytes) > 0
            and sum by (job, broker) (delta(sluice_follower_missing_bytes[10m])) >= 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Broker {{ $labels.broker }} of {{ $labels.job }} has {{ $value | humanize1024 }}B to copy and is not gaining.
          description: Its throttle may be below the partitions' traffic, or its disk may be full.

      - alert: SluiceGroupFallingBehind
        expr: sum by (job, group, topic) (sluice_group_lag > 10000 and delta(sluice_group_lag[10m]) >= 0)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Group {{ $labels.group }} is {{ $value | humanize }} offsets behind in {{ $labels.topic }} and is not gaining.
          description: Its consumers have stopped, or are too slow.

      - alert: SluiceTransactionHanging
        # No transaction should outlast transaction.max.timeout.ms, which is 900 seconds by default.
        expr: sluice_oldest_transaction_age_seconds > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A transaction has been open on {{ $labels.instance }} for {{ $value | humanizeDuration }}.
          description: Consumers with read_committed cannot pass it. Kafka's transactions tool can find it and abort it.

      - alert: SluiceWorkersSaturated
        expr: rate(sluice_worker_idle_seconds_total[5m]) / sluice_workers < 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.plane }} plane's workers on {{ $labels.instance }} are hardly ever idle.
          description: Requests are queueing. Look for a slow disk, then raise num.io.threads or add brokers.
