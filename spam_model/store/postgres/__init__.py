"""The store in PostgreSQL, which several servers share. `address` and `files` need no psycopg."""
