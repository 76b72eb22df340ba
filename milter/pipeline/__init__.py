"""The way of a message, from a front end's bytes and Envelope to its Verdict.

    read ─▶ Mail ─▶ checks ─▶ Findings ─▶ score ─▶ a Score a recipient ─▶ policy ─▶ Verdict

Each stage is a function of those before it, and after reading only checks may wait. `stages` puts
them in a row, and `filter` runs them for the daemon, under deadlines. The front end then answers,
and hands the verdict to `milter.records`.
"""
