"""main.cf and master.cf, as `postconf` reports them. It changes nothing.

If postconf cannot read them, that is a CalledProcessError.
"""

import os
import re
import shutil
import subprocess
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from milter.config.endpoints import Address, TcpAddress

SUBMISSION_PORTS = ("submission", "587", "submissions", "smtps", "465")

_WORD = re.compile(r"[^\s,{}]+")
# An endpoint, or braces around one and its own settings, each of which may be in braces too.
_MILTER = re.compile(r"\{(?:[^{}]|\{[^{}]*\})*\}|[^\s,{}]+")
_OVERRIDDEN = re.compile(r"overriding earlier entry: (\w+)=(.*)")


@dataclass(frozen=True, slots=True)
class Milter:
    """One entry in a list of milters."""

    text: str

    @property
    def endpoint(self) -> str:
        return "".join(_WORD.findall(self.text)[:1])

    @property
    def own_default_action(self) -> str | None:
        found = re.findall(r"\bdefault_action\s*=\s*(\w+)", self.text)
        return found[-1] if found else None


def milters_in(value: str) -> list[Milter]:
    return list(map(Milter, _MILTER.findall(value)))


@dataclass(frozen=True, slots=True)
class Service:
    """One line of master.cf."""

    name: str
    kind: str
    command: str
    chrooted: bool
    parameters: ChainMap[str, str]
    """Those of main.cf, with this service's own on top."""

    @property
    def port(self) -> str:
        return self.name.rpartition(":")[2]

    @property
    def is_port_25(self) -> bool:
        return self.port in ("smtp", "25", "smtpd")  # the last after postscreen

    @property
    def takes_logins(self) -> bool:
        return self.parameters["smtpd_sasl_auth_enable"].lower() == "yes"

    @property
    def is_submission(self) -> bool:
        """Whether it is there for the site's users. A login that main.cf allows shows nothing."""
        own_logins = self.takes_logins and self.sets("smtpd_sasl_auth_enable")
        return self.port in SUBMISSION_PORTS or (own_logins and not self.is_port_25)

    @property
    def skips_milters(self) -> bool:
        return "no_milters" in self.words("receive_override_options")

    def sets(self, parameter: str) -> bool:
        return parameter in self.parameters.maps[0]

    def words(self, parameter: str) -> list[str]:
        return _WORD.findall(self.parameters.get(parameter, ""))

    def uses(self, parameter: str, address: Address | None) -> bool:
        return any(self.means(word, address) for word in self.words(parameter))

    def means(self, endpoint: str, address: Address | None) -> bool:
        """Whether this service would find our address there. A host may go by many names."""
        if isinstance(address, TcpAddress):
            return endpoint.endswith(f":{address.port}")
        kind, _, path = endpoint.partition(":")
        found = self.queue / (path.lstrip("/") if self.chrooted else path)
        return kind == "unix" and address is not None and address.resolve() == found.resolve()

    @property
    def queue(self) -> Path:
        return Path(self.parameters["queue_directory"])

    @property
    def milter_parameter(self) -> str:
        return "smtpd_milters" if self.command == "smtpd" else "non_smtpd_milters"

    @property
    def milters(self) -> list[Milter]:
        return milters_in(self.parameters[self.milter_parameter])

    def milters_at(self, address: Address | None) -> list[Milter]:
        return [milter for milter in self.milters if self.means(milter.endpoint, address)]

    def default_action(self, milter: Milter) -> str:
        return (milter.own_default_action or self.parameters["milter_default_action"]).lower()


@dataclass(frozen=True, slots=True)
class Postfix:
    main: Mapping[str, str]
    services: list[Service]
    overridden: list[tuple[str, str]]
    """The names and values in main.cf that a later line replaces."""

    def running(self, command: str) -> list[Service]:
        return [service for service in self.services if service.command == command]

    @property
    def pipe_filter(self) -> Service | None:
        """A content_filter that is a program. It gives mail back with the sendmail command."""
        filters = (self.named_by(smtpd, "content_filter") for smtpd in self.running("smtpd"))
        return next((found for found in filters if found and found.command == "pipe"), None)

    def named_by(self, service: Service, parameter: str) -> Service | None:
        """The one that a parameter such as content_filter hands mail to."""
        name = service.parameters[parameter].partition(":")[0]
        return next((s for s in self.services if (s.name, s.kind) == (name, "unix")), None)


def postconf_command(folder: Path | None) -> list[str] | None:
    # An ordinary user's PATH may leave out the folder where Postfix's commands are.
    postconf = shutil.which("postconf", path=f"{os.environ.get('PATH', '')}:/usr/sbin")
    return [postconf, *(["-c", str(folder)] if folder else [])] if postconf else None


def read_postfix(postconf: list[str]) -> Postfix:
    def ask(option: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [*postconf, option], capture_output=True, text=True, errors="replace", check=True
        )

    def parameters(text: str, prefix: str) -> dict[str, str]:
        lines = [line for line in text.splitlines() if line.startswith(prefix)]
        own = [line.removeprefix(prefix).partition("=") for line in lines]
        return {name.strip(): value.strip() for name, _, value in own}

    answer, overrides = ask("-x"), ask("-xP").stdout
    main = parameters(answer.stdout, "")
    # Before compatibility level 1, a "-" in the chroot column meant yes.
    chroot = ("y", "-") if main.get("compatibility_level") == "0" else ("y",)
    services = []
    for name, kind, _, _, jail, _, _, command, *_ in map(str.split, ask("-M").stdout.splitlines()):
        own = parameters(overrides, f"{name}/{kind}/")
        services.append(Service(name, kind, command, jail in chroot, ChainMap(own, main)))
    return Postfix(main, services, _OVERRIDDEN.findall(answer.stderr))
