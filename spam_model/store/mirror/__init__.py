"""What a server keeps on its own disk when the store is in PostgreSQL.

The mirror is a copy of all that scoring reads, and the outbox holds what has yet to be written. So
no mail waits for the database.
"""
