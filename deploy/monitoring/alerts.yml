# Prometheus alert rules. They expect a scrape job named postsift: see docs/monitoring.md.
groups:
  - name: postsift
    rules:
      - alert: PostsiftDown
        expr: up{job="postsift"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: postsift on {{ $labels.instance }} does not answer
          description: Mail is waiting, or passing unfiltered. Run `postsift doctor`.
      - alert: PostsiftNotScraped
        expr: absent(up{job="postsift"})
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: No scrape job named postsift has a target
          description: PostsiftDown cannot fire until one has.
      - alert: PostsiftPassesMailUnscored
        expr: sum by (instance) (increase(postsift_causes_total{cause=~"scoring-failed|deadline"}[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: Scoring failed or passed its deadline on {{ $labels.instance }}
          description: Search the log for cause=scoring-failed and cause=deadline.
      - alert: PostsiftWorkersDie
        # increase() extrapolates: one death comes out above 1, and as 2 in a very young series.
        expr: increase(postsift_worker_deaths_total[15m]) >= 2
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: Workers keep ending on {{ $labels.instance }}
          description: Read the log. Signal 9 usually means a memory cap, so lower max_held_bytes.
      - alert: PostsiftReloadFailed
        expr: increase(postsift_reload_failures_total[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refused new settings within the last hour"
          description: If `postsift status` still shows the cause, mend it, or the next restart will fail.
      - alert: PostsiftLosesHistory
        expr: increase(postsift_history_dropped_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot write its history"
          description: Mail still flows. Check the state folder's owner and free space.
      - alert: PostsiftLosesLogLines
        expr: increase(postsift_log_dropped_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot write its log"
          description: Mail still flows. Check that whatever reads the daemon's output keeps up.
      - alert: PostsiftResolverDown
        expr: postsift_dns_resolver_down > 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: The DNS resolver of {{ $labels.instance }} does not answer
          description: Mail still flows, but forgeries and allowed senders go unrecognised.
      - alert: PostsiftDnsListSuspended
        expr: postsift_dns_list_suspended > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has stopped using {{ $labels.zone }}"
          description: Its test points are wrong. `postsift doctor` says how.
      - alert: PostsiftBehindGateway
        expr: postsift_gateways > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: Most mail on {{ $labels.instance }} comes through a relay that it does not know
          description: Forgeries go unrecognised. `postsift status` names it, for trusted_relays.
      - alert: PostsiftLoginSendsSpam
        expr: postsift_outgoing_spam > 0
        labels: { severity: critical }
        annotations:
          summary: The login {{ $labels.login }} sends spam through {{ $labels.instance }}
          description: If its password was stolen, change that. `postsift outgoing clear` ends this alert.
      - alert: PostsiftLoginBlocked
        expr: postsift_outgoing_blocked > 0
        labels: { severity: warning }
        annotations:
          summary: The login {{ $labels.login }} is over its limit on {{ $labels.instance }}
          description: Its mail is deferred. If that is genuine, run `postsift outgoing clear`.
      - alert: PostsiftQuarantineFails
        expr: increase(postsift_causes_total{cause="quarantine-failed"}[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: Mail for the quarantine on {{ $labels.instance }} is being delivered instead
          description: It is full, or cannot be written. The log and `postsift status` say which.
      - alert: PostsiftIsStale
        expr: postsift_stale_seconds > 60
        labels: { severity: warning }
        annotations:
          summary: The {{ $labels.part }} on {{ $labels.instance }} are stale
          description: It filters on without the database. `postsift status` says why.
      - alert: PostsiftWritesWait
        expr: postsift_outbox_seconds > 60 or postsift_outbox_refused > 0
        labels: { severity: warning }
        annotations:
          summary: The database has not taken the {{ $labels.lane }} of {{ $labels.instance }}
          description: Only that server's state folder has them. `postsift status` says why.
      - alert: PostsiftListFileIsFaulty
        expr: postsift_list_faults > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: A list file on {{ $labels.instance }} has a bad line, or cannot be read
          description: "`postsift status` names it."
      - alert: PostsiftFlagsNearlyEverything
        expr: >
          sum by (instance) (increase(postsift_messages_total{action=~"tag|quarantine|reject"}[1h]))
            / sum by (instance) (increase(postsift_messages_total[1h])) > 0.95
          and sum by (instance) (increase(postsift_messages_total[1h])) > 100
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: Over 95% of the mail on {{ $labels.instance }} counts as spam
          description: Unless this is a flood, look at `postsift history`, then `postsift rollback`.
