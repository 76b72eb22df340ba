"""Recent verdicts, in a file of their own."""
