"""An index in memory of the history, or of the quarantine.

No database finds part of an address in a million rows within a page's time, and an index on disk
would cost the daemon time and outlast the subjects in it. This one only finds and counts: whatever
a page shows of a message is then read from the store.
"""
