"""All that a site keeps. No other package knows how it is stored.

`folder.Store` is the way in. Its parts take and give plain values. Beneath them are SQLite
files (`schema`, `history`, `outgoing`, `lists`, `quarantine`, `console`), each with a schema of
numbered steps, which share one `database` wrapper.

Reading creates nothing. What exists but cannot be read raises PostsiftError.
"""
