"""The sockets that a plan asks for, which outlast reloads, and who may use each."""

import logging
import socket
import stat
from contextlib import ExitStack
from pathlib import Path

from milter.config.endpoints import Address
from milter.config.settings import DEFAULT_METRICS
from milter.daemon import listeners
from milter.daemon.plan import Listener, Plan
from milter.daemon.systemd import closed_runtime_folder
from spam_model.errors import PostsiftError

log = logging.getLogger(__name__)


class Sockets:
    def __init__(self) -> None:
        self.by_address: dict[Address, socket.socket] = {}
        self._closed_folder = closed_runtime_folder()

    def close(self) -> None:
        self._keep({})

    def bind(self, plan: Plan, own_group: int) -> None:
        """Listen where `plan` says, keeping the sockets that are open. All or nothing."""
        sockets: dict[Address, socket.socket] = {}
        with ExitStack() as undo:

            def add(address: Address) -> None:
                sockets[address] = self.by_address.get(address) or listeners.listen(address)
                if address not in self.by_address:
                    undo.callback(listeners.close, address, sockets[address])

            for listener in plan.listeners:
                add(listener.address)
                if isinstance(listener.address, Path):
                    listeners.share(listener.address, self._group_of(listener, plan, own_group))
            if (
                delivery := plan.settings.delivery_socket
            ) and delivery.parent == self._closed_folder:
                delivery.parent.chmod(delivery.parent.stat().st_mode | stat.S_IXOTH)
            try:
                if plan.settings.metrics:
                    add(plan.settings.metrics)
            except PostsiftError as error:
                if plan.settings.metrics != DEFAULT_METRICS:
                    raise
                log.warning("serving no metrics: %s", error)  # a second daemon, most likely
            undo.pop_all()
        self._keep(sockets)

    def _group_of(self, listener: Listener, plan: Plan, own_group: int) -> str | int | None:
        """A folder that is opened for the delivery socket must not open the others in it."""
        if listener.name == "delivery_socket":
            return None
        if listener.name == "learn_socket":
            return own_group
        is_closed = Path(str(listener.address)).parent == self._closed_folder
        return plan.settings.socket_group or (own_group if is_closed else None)

    def _keep(self, sockets: dict[Address, socket.socket]) -> None:
        for address in self.by_address.keys() - sockets.keys():
            listeners.close(address, self.by_address[address])
        self.by_address = sockets
