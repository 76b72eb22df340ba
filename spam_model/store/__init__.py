"""Model versions, corrections and the history. No other package knows how they are stored.

`folder.Store` is the way in. Its three parts (`models`, `corrections`, `history.verdicts`) take and
give plain values. Beneath them are two SQLite files (`store_file`, `history`), each with a schema
of numbered steps, which share one `database` wrapper.

Reading creates nothing. What exists but cannot be read raises PostsiftError.
"""
