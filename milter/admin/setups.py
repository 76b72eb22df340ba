"""The four ways to sit with Postfix. Their lines are the files in deploy/postfix."""

import re
import shlex
import subprocess
from itertools import count
from pathlib import Path

from milter.admin import deploy_folder
from milter.admin.postfix_services import (
    Milter,
    Postfix,
    milters_in,
    postconf_command,
    read_postfix,
)
from milter.config.endpoints import LOOPBACK_HOST, TcpAddress
from milter.config.loader import DEFAULT_CONFIG
from milter.config.settings import Settings
from spam_model.errors import PostsiftError

SETUPS = {
    "milter": "Postfix asks postsift about each message. Recommended.",
    "front": "postsift takes port 25 and relays to Postfix.",
    "before-queue": "Postfix passes each message through postsift before it accepts it.",
    "after-queue": "Postfix queues each message, then passes it through postsift. Never rejects.",
}
FILES = ("postsift.toml", "main.cf", "master.cf", "submission.cf")
POSTFIX_FOLDER = Path("/etc/postfix")
PORT = 8891
ENDPOINT = f"inet:127.0.0.1:{PORT}"
RELEASE_SERVICE = TcpAddress(LOOPBACK_HOST, 10027)
UNREAD = "# Postfix's settings could not be read, so add your own milters to the lists below.\n"
IN_PLACE = "# In place of any such lines, above the first [table].\n"
SUGGESTIONS = """\
# Mail that forges your own domains is tagged:
#   local_domains = ["example.org"]
# DNS lists catch more spam. They learn each client and domain, and have terms of use:
#   dns_lists = "recommended"
# If a gateway or a backup MX passes mail on to this server:
#   trusted_relays = ["192.0.2.25"]
"""


def setup_files(setup: str) -> dict[str, str]:
    """The lines to add to each file that this set-up needs, those for outgoing mail included."""
    folders = [deploy_folder("postfix") / name for name in (setup, "outgoing")]
    paths = {name: [f / name for f in folders if (f / name).exists()] for name in FILES}
    return {
        name: "".join(path.read_text(encoding="utf-8") for path in found)
        for name, found in paths.items()
        if found
    }


def outgoing_milter() -> str:
    """Our entry in the lists of milters for outgoing mail, on one line."""
    lines = (deploy_folder("postfix") / "outgoing/main.cf").read_text(encoding="utf-8")
    return " ".join(lines[lines.index("{") : lines.index("}") + 1].split())


def _read_site(folder: Path | None) -> Postfix | None:
    try:
        return read_postfix(postconf) if (postconf := postconf_command(folder)) else None
    except subprocess.CalledProcessError as error:
        if folder:
            fix = "Mend that, or name the folder of main.cf with --postfix-config."
            raise PostsiftError(f"{error.stderr.strip()}. {fix}") from error
        return None


def _keeping(lines: str, parameter: str, milters: list[Milter], endpoint: str) -> str:
    """A parameter cannot add to its own value, so the site's milters are written out again."""
    others = [milter.text for milter in milters if _by_number(milter.endpoint) != endpoint]

    def joined(found: re.Match[str]) -> str:
        # Inbound, verifiers come first. Outgoing, a signer must see the message as we leave it.
        ours = found[0]
        return ", ".join([*others, ours] if ours.startswith("{") else [ours, *others])

    return re.sub(rf"(?<=\b{parameter} = )(?:\{{.*\}}|\$\w+)", joined, lines)


def _without_sendmail(lines: str, filter_name: str) -> str:
    """Inbound mail that the filter gives back would pass for outgoing, and lose its verdict."""
    why = f"# Without postsift, since the filter {filter_name} gives inbound mail back this way.\n"
    return re.sub(r"(?m)^(non_smtpd_milters =) \$\w+,?", lambda found: why + found[1], lines)


def _by_number(endpoint: str) -> str:
    return endpoint.replace(":localhost:", ":127.0.0.1:")


def _on_port(lines: str, port: int) -> str:
    return lines.replace(f":{PORT}", f":{port}")


def _choose_port(site: Postfix | None) -> tuple[int, str]:
    """With a comment that says why. OpenDKIM is mostly at inet:localhost:8891."""
    lists = [each.milters for each in site.services] if site else []
    listed = {milter.endpoint for milters in lists for milter in milters}
    others = set(map(_by_number, listed - {ENDPOINT}))
    if ENDPOINT in others:
        port = next(port for port in count(PORT) if _on_port(ENDPOINT, port) not in others)
        return port, f"# Another milter has port {PORT}, so these lines use {port}. See --port.\n"
    taken = f"# The milter at {ENDPOINT} is taken for postsift. If it is another, give --port.\n"
    return PORT, taken if ENDPOINT in listed else ""


def _blocks(setup: str, site: Postfix | None, port: int) -> dict[str, str]:
    """The lines to paste, by the name of their file and the place in it."""
    files = {name: _on_port(text, port) for name, text in setup_files(setup).items()}
    ours = _on_port(ENDPOINT, port)
    lines = files.pop("submission.cf")
    if site:
        for name in ("smtpd_milters", "non_smtpd_milters"):
            files["main.cf"] = _keeping(files["main.cf"], name, milters_in(site.main[name]), ours)
        if pipe := site.pipe_filter:
            files["main.cf"] = _without_sendmail(files["main.cf"], pipe.name)
        for smtpd in site.running("smtpd"):
            if smtpd.is_submission:
                place = f'master.cf, at the end of the service "{smtpd.name}"'
                files[place] = _keeping(lines, "smtpd_milters", smtpd.milters, ours)
    else:
        files["master.cf, at the end of each service on port 587 or 465"] = lines
    return files


def _release_lines(
    setup: str, site: Postfix | None, release_to: TcpAddress | None
) -> dict[str, str]:
    """What the way back from the quarantine still lacks, by the name of its file."""
    if not release_to and setup in ("before-queue", "after-queue"):
        return {}  # the proxy's next hop serves
    address = release_to or RELEASE_SERVICE
    if address.host not in (LOOPBACK_HOST, "localhost"):
        return {}
    # A second service on a port would replace the first, or keep Postfix from starting.
    taken = {"25", *re.findall(r"(?m)^\S+:(\d+) inet", setup_files(setup).get("master.cf", ""))}
    taken |= {service.port for service in site.services} if site else set()
    lines = {} if release_to else {"postsift.toml": f'release_to = "{address}"\n'}
    if str(address.port) not in taken:
        service = (deploy_folder("quarantine") / "master.cf").read_text(encoding="utf-8")
        lines["master.cf"] = service.replace(f":{RELEASE_SERVICE.port}", f":{address.port}")
    return lines


def _commands(setup: str, config: Path | None, postfix_config: Path | None) -> list[str]:
    def option(flag: str, path: Path | None) -> str:
        return f" {flag} {shlex.quote(str(path))}" if path else ""

    doctor = option("--config", config) + option("--postfix-config", postfix_config)
    restarts = ["systemctl restart postsift", f"postfix{option('-c', postfix_config)} reload"]
    if setup == "front":
        restarts = ["systemctl restart postfix", "systemctl restart postsift"]  # frees port 25
    return [*restarts, f"postsift doctor{doctor}"]


def instructions(
    setup: str,
    port: int | None,
    *,
    config: Path | None,
    postfix_config: Path | None,
    settings: Settings,
) -> str:
    """Every line that is not for pasting is a comment, in all three kinds of file."""
    site = _read_site(postfix_config)
    port, why = (port, "") if port else _choose_port(site)
    files = _blocks(setup, site, port)
    if settings.has_quarantine:
        for name, lines in _release_lines(setup, site, settings.release_to).items():
            files[name] = files.get(name, "") + lines
    own = files.pop("postsift.toml")
    if settings.state:  # another folder would leave behind all that has been learned
        own = re.sub(r"(?m)^state = .*\n", "", own)
    toml, folder = config or DEFAULT_CONFIG, postfix_config or POSTFIX_FOLDER
    commands = _commands(setup, config, postfix_config)
    blocks = [
        f"# {setup}: {SETUPS[setup]}\n{why if site else UNREAD}",
        f"# ---- {toml}\n{IN_PLACE}{own}",
        *(f"# ---- {folder}/{place}\n{text}" for place, text in files.items()),
        f"# ---- Worth adding to {toml}: see docs/senders.md\n{SUGGESTIONS}",
        "# ---- Then run\n" + "".join(f"#   {line}\n" for line in commands),
    ]
    return "\n".join(blocks)
