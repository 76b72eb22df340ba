"""Where the database is. Passwords are kept apart from all that is shown, or parsed by libpq."""

import re
from dataclasses import dataclass, field
from urllib.parse import unquote

_URL = re.compile(
    r"(?i:postgres(?:ql)?)://(?:(?P<user>[^:@/?]*)(?::(?P<password>[^@/?]*))?@)?"
    r"(?P<place>(?:(?:\[[\w:.%]+\]|[\w.%-]*)(?::\d{1,5})?(?:,|(?=[/?]|$))|(?!))*+(?:/[^@?=&;]*)?)"
    r"(?:\?(?P<query>[^@]*))?"
)
_SECRET_OPTIONS = ("password", "sslpassword")
_OF_PLACE = ("host=", "hostaddr=", "port=", "dbname=", "service=")


@dataclass(frozen=True, slots=True)
class DatabaseAddress:
    url: str
    """With no password."""
    secrets: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    """libpq's options that hold one. Of two with one name, the later counts."""

    @classmethod
    def parse(cls, text: str) -> "DatabaseAddress":
        """Raises ValueError, which never quotes the text."""
        found = _URL.fullmatch(text)
        if not found or " " in text or not _is_plain(unquote(text)):
            raise ValueError(
                "expected a URL such as postgresql://postsift@db.example.org/postsift. Within a "
                "name, write @ as %40 and a space as %20. The password goes in "
                "database_password_file"
            )
        secrets = [("password", unquote(found["password"]))] if found["password"] else []
        options = []
        for option in filter(None, (found["query"] or "").split("&")):
            if option.count("=") != 1:
                raise ValueError("expected name=value for each option of the URL, with & between")
            name, value = map(unquote, option.split("="))
            if name.lower() in _SECRET_OPTIONS:
                secrets.append((name.lower(), value))
            else:
                options.append(option)
        user = f"{found['user']}@" if found["user"] else ""
        return cls(_joined(f"postgresql://{user}{found['place']}", options), tuple(secrets))

    def with_password(self, password: str) -> "DatabaseAddress":
        return DatabaseAddress(self.url, (*self.secrets, ("password", password)))

    def __str__(self) -> str:
        """Without most options, since a mistyped one may be a password."""
        start, _, query = self.url.partition("?")
        return _joined(start, [each for each in query.split("&") if each.startswith(_OF_PLACE)])


def _joined(start: str, options: list[str]) -> str:
    return f"{start}?{'&'.join(options)}" if options else start


def _is_plain(text: str) -> bool:
    return text.isprintable() and "\ufffd" not in text
