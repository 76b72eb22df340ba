"""Recent verdicts, in a file of their own, so that losing it costs nothing but the history."""
