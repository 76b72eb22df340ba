"""Models, corrections, history and outgoing mail. No other package knows how they are stored.

`folder.Store` is the way in. Its parts take and give plain values. Beneath them are three SQLite
files (`schema`, `history`, `outgoing`), each with a schema of numbered steps, which share one
`database` wrapper.

Reading creates nothing. What exists but cannot be read raises PostsiftError.
"""
