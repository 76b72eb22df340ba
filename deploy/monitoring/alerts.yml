# Prometheus alert rules. They expect a scrape job named postsift: see docs/operations.md.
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
      - alert: PostsiftPassesMailUnscored
        expr: sum by (instance) (increase(postsift_causes_total{cause=~"scoring-failed|deadline"}[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: Scoring failed or passed its deadline on {{ $labels.instance }}
          description: Search the log for cause=scoring-failed and cause=deadline.
      - alert: PostsiftWorkersDie
        expr: increase(postsift_worker_deaths_total[15m]) > 1
        labels: { severity: warning }
        annotations:
          summary: Workers keep ending on {{ $labels.instance }}
          description: Read the log. Signal 9 usually means a memory cap, so lower max_held_bytes.
      - alert: PostsiftReloadFailed
        expr: increase(postsift_reload_failures_total[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refused new settings, and runs on the old ones"
          description: The log names the cause. Mend it before the next restart, which would fail.
      - alert: PostsiftLosesHistory
        expr: increase(postsift_history_dropped_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot write its history"
          description: Mail still flows. Check the state folder's owner and free space.
      - alert: PostsiftFlagsNearlyEverything
        expr: >
          sum by (instance) (increase(postsift_messages_total{action!="accept"}[1h]))
            / sum by (instance) (increase(postsift_messages_total[1h])) > 0.95
          and sum by (instance) (increase(postsift_messages_total[1h])) > 100
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: Over 95% of the mail on {{ $labels.instance }} counts as spam
          description: Unless this is a flood, look at `postsift history`, then `postsift rollback`.
