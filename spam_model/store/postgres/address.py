"""Where the database is. Passwords are kept apart from all that is shown, or parsed by libpq."""

import re
from dataclasses import dataclass, field
from urllib.parse import unquote

_URL = re.compile(
    r"(?i:postgres(?:ql)?)://(?:(?P<user>[^:@/?]*)(?::(?P<password>[^@/?]*))?@)?"
    r"(?P<place>(?:(?:\[[\w:.%]+\]|[\w.%-]*)(?::\d{1,5})?(?:,|(?=[/?]|$))|(?!))*+(?:/[^@?]*)?)"
    r"(?:\?(?P<query>[^@]*))?"
)
_SECRET_OPTIONS = ("password", "sslpassword")


@dataclass(frozen=True, slots=True)
class DatabaseAddress:
    url: str
    """With no password."""
    secrets: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    """libpq's options that hold one. Of two with one name, the later counts."""

    @classmethod
    def parse(cls, text: str) -> "DatabaseAddress":
        """Raises ValueError, which never quotes the text."""
        if not (found := _URL.fullmatch(text)) or not text.isprintable() or " " in text:
            raise ValueError(
                "expected a URL such as postgresql://postsift@db.example.org/postsift. Within a "
                "name, write @ as %40 and a space as %20. The password goes in "
                "database_password_file"
            )
        secrets = [("password", unquote(found["password"]))] if found["password"] else []
        options = []
        for option in filter(None, (found["query"] or "").split("&")):
            name, is_whole, value = option.partition("=")
            if not is_whole:
                raise ValueError("expected name=value for each option of the URL, with & between")
            if unquote(name).lower() in _SECRET_OPTIONS:
                secrets.append((unquote(name).lower(), unquote(value)))
            else:
                options.append(option)
        user, query = found["user"] and f"{found['user']}@", "&".join(options)
        return cls(f"postgresql://{user or ''}{found['place']}{query and f'?{query}'}", (*secrets,))

    def with_password(self, password: str) -> "DatabaseAddress":
        return DatabaseAddress(self.url, (*self.secrets, ("password", password)))

    def __str__(self) -> str:
        return self.url
