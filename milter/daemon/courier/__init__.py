"""The courier: with PostgreSQL, the one process of a daemon that waits for the database.

It keeps the mirror up to date, empties the outbox, and takes its turn at fitting and expiry.
"""
