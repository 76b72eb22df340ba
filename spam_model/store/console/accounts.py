"""Who may log in to the console."""

from typing import NamedTuple

from spam_model.store.part import Part


class Account(NamedTuple):
    name: str
    domains: tuple[str, ...]
    """Those that it is limited to. With none, it administers the whole site."""
    password_hash: str
    created: float


class Accounts:
    def __init__(self, part: Part) -> None:
        self._part = part

    def all(self) -> list[Account]:
        return self._select("ORDER BY name")

    def get(self, name: str) -> Account | None:
        return next(iter(self._select("WHERE name = ?", name)), None)

    def add(self, account: Account) -> bool:
        """False if the name is taken."""
        name, domains, *rest = account
        query = "INSERT INTO accounts VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
        return self._change(query, name, "\n".join(domains), *rest)

    def set_password_hash(self, name: str, password_hash: str) -> bool:
        """This and `remove` return whether there is such an account."""
        query = "UPDATE accounts SET password_hash = ? WHERE name = ?"
        return self._change(query, password_hash, name)

    def remove(self, name: str) -> bool:
        return self._change("DELETE FROM accounts WHERE name = ?", name)

    def _change(self, query: str, *values: object) -> bool:
        with self._part.writing() as connection:
            return bool(connection.execute(query, values).rowcount)

    def _select(self, clause: str, *values: object) -> list[Account]:
        query = f"SELECT name, domains, password_hash, created FROM accounts {clause}"
        with self._part.reading() as connection:
            rows = connection.execute(query, values).fetchall()
        return [Account(name, tuple(domains.split()), *rest) for name, domains, *rest in rows]
