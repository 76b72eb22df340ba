"""Stores for tests. In one that has the fixture `database`, they are of either kind."""

from milter.config.settings import Settings
from milter.config.stores import daemon_store, site_store
from milter.daemon.courier.delivery import Delivery
from spam_model.store.change_log import Changes
from spam_model.store.layout import layout
from spam_model.store.mirror.outbox import Outbox
from spam_model.store.postgres.database import Access
from spam_model.store.postgres.schema import KINDS
from tests.support.daemon import wait_until


def store_at(path):
    store = site_store(Settings(state=path))
    store.path = path
    return store


def carry(settings):
    """What a daemon's courier would do by itself."""
    if settings.database:
        shared, mirror = site_store(settings), daemon_store(settings)
        delivery = Delivery(settings, shared, shared.models)
        for lane in delivery.outbox.lanes:
            delivery.empty(lane)
        mirror.follow_all(shared)


def wait_for_outbox(state):
    lanes = Outbox(state).lanes
    wait_until(lambda: not any(lane.items() for lane in lanes), "the outbox to empty")


def stored_bytes(store):
    """All of the state folder's files, and with PostgreSQL all of its rows."""
    found = [path.read_bytes() for path in store.path.rglob("*") if path.is_file()]
    for kind in KINDS if store.database else ():
        with store.database.transaction(kind, Access.READ) as connection:
            for name in layout(kind.schema):
                values = (
                    each for row in connection.execute(f"SELECT * FROM {name}") for each in row
                )
                found += (
                    each if isinstance(each, bytes) else str(each).encode() for each in values
                )
    return b"".join(found)


def sql(store, kind, statement, *values):
    with store.parts[kind].writing() as connection:
        cursor = connection.execute(statement, values)
        return cursor.fetchall() if statement.startswith("SELECT") else None


def changes_in(store, model="", since=None):
    """To the corrections and this model's tables, all in memory."""
    with store.corrections.log() as log:
        since = since if log.lag(since) else None
        outdated, corrections = log.corrections(since)
        outdated_tables, heads = log.table_heads(model, since)
        rest = outdated, outdated_tables, corrections, log.tables(heads)
        return Changes(log.position, log.quorum, *rest)
