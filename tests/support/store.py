"""Stores for tests. In one that has the fixture `database`, they are of either kind."""

from milter.config.settings import Settings
from milter.config.stores import daemon_store, site_store
from milter.daemon.courier.delivery import Delivery
from spam_model.store.mirror.outbox import Outbox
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
