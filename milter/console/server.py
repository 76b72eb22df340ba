"""The console's process, from its socket to its end."""

import asyncio
import gc
import logging
import os
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Event, Thread
from typing import Any

import uvicorn

from milter.console.app import make_app
from milter.console.index.blocks import Blocks
from milter.console.rendering import load_templates
from milter.console.site import Site
from milter.daemon import listeners, privileges
from milter.daemon.systemd import notify_systemd
from milter.records.chore import Chore
from spam_model.errors import PostsiftError

RECONCILE_SECONDS = 30
MAX_CONNECTIONS = 500
STOP_SECONDS = 20
NICENESS = 10
"""Where there is too little CPU for both, mail comes first."""
SWITCH_SECONDS = 0.0005
"""A thread may hold a file of the store locked while it waits for the interpreter."""
PROXIES = "127.0.0.1,::1"
"""Whose X-Forwarded-For and X-Forwarded-Proto are believed."""

log = logging.getLogger(__name__)


def serve(config: Path | None, ready: Callable[[str], None] | None = None, **flags: Any) -> None:
    """Until SIGTERM or SIGINT. `ready` gets the console's URL, in place of a log."""
    logging.basicConfig(format="%(message)s", level=logging.ERROR if ready else logging.INFO)
    for each in (signal.SIGTERM, signal.SIGINT):
        signal.signal(each, lambda *_: sys.exit())
    site = Site(config, **flags)
    address = site.settings.console
    with listeners.listen(address) as listener:
        if not address.is_loopback:
            log.warning(
                "%s is not on loopback, so passwords and mail cross the network in the clear. "
                "Put nginx in front: see docs/console.md.",
                address,
            )
        load_templates()
        server = uvicorn.Server(_server_config(site))
        server.config.load()
        os.nice(NICENESS)
        sys.setswitchinterval(SWITCH_SECONDS)
        _give_up_root(site)
        ready = ready or (lambda url: log.info("the console is ready at %s", url))
        asyncio.run(_run(site, server, listener, lambda: ready(f"http://{address}/")))


def _server_config(site: Site) -> uvicorn.Config:
    logging.getLogger("uvicorn").setLevel(logging.ERROR)
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # the page says it
    return uvicorn.Config(
        make_app(site),
        http="h11",
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,  # an address holds what was searched for
        server_header=False,
        forwarded_allow_ips=PROXIES,
        limit_concurrency=MAX_CONNECTIONS,
        timeout_graceful_shutdown=STOP_SECONDS,
    )


async def _run(
    site: Site, server: uvicorn.Server, listener: socket.socket, ready: Callable[[], None]
) -> None:
    await site.start_reader()
    stopping = Event()
    try:
        site.store.accounts.all()  # a store that cannot be opened stops the start
        _with_each_index(site, Blocks.begin)
        with suppress(PostsiftError, OSError):  # the pages that need it say why
            site.list_entries(log.warning)
            site.pipeline(scorer := site.scorer())
            scorer.warm_up()
        site.doctor.begin()
        gc.collect()
        gc.freeze()
        Thread(target=_keep_up, args=(site, stopping), daemon=True).start()
        ready()
        notify_systemd("READY=1")
        await server.serve([listener])
    finally:
        stopping.set()
        site.stop()


def _give_up_root(site: Site) -> None:
    state = site.settings.state_folder
    if account := privileges.serving_account(site.settings.user, state):
        privileges.create_for(account, state)
        privileges.become(account)
        privileges.move_home(account)
        if not (os.access(sys.executable, os.X_OK) and os.access(__file__, os.R_OK)):
            raise PostsiftError(
                f"the console runs as the owner of {state}, who cannot run {sys.executable}. "
                "Install postsift outside root's home folder, as docs/install.md does."
            )


def _keep_up(site: Site, stopping: Event) -> None:
    _with_each_index(site, lambda blocks: blocks.fill(stopping.is_set))
    while not stopping.wait(RECONCILE_SECONDS):
        site.uploads.expire()
        _with_each_index(site, Blocks.reconcile)


def _with_each_index(site: Site, work: Callable[[Blocks], None]) -> None:
    for blocks in (site.quarantine, site.history):
        # Each page that needs the store says what is wrong with it.
        with Chore("the index is behind the store"), suppress(PostsiftError):
            work(blocks)
