"""Links that carry their target: the redirects of large sites, and mail gateways' rewritten links.

Nothing is fetched. A link is unwrapped only if its whole host, and its path, are a known service's.
Any other site may put `?url=` in its links too, but need not go there.
"""

import re
from base64 import urlsafe_b64decode
from collections.abc import Callable
from functools import lru_cache, partial
from string import ascii_lowercase, ascii_uppercase, digits

from spam_model.addressing.domains import folded_domain
from spam_model.reading.budget import Budget

MAX_WRAPPERS = 5
"""How many wrappers, one inside the other, are taken off a link."""

Decoder = Callable[[str, str], str]
"""From a wrapper's host and what follows it to its target, or to ""."""

_UNCLEAR = "?"
"""In place of the target of a link that is written as no service writes it."""

_HOST = re.compile(r"https?://(?:[^/\\?#]*@|)([^/\\?#:]{1,253}+)(?::\d*+)?(?=[/\\?])", re.I)
_ESCAPES = re.compile(r"%[0-9a-fA-F]{2}(?:%[0-9a-fA-F]{2})*")
_ESCAPED_HOST = re.compile(r"https?://(?:[^/\\?#]*@|)([^/\\?#:%]*+%[^/\\?#:]*+)", re.I)
_PATH = re.compile(r"[^?#]{0,200}")
_SLASHES = re.compile(r"[/\\](?:\.?[/\\])*")
_TARGET = re.compile(r"(https?):[/\\]*+(?=[^/\\?#])", re.I)
_BARE_TARGET = re.compile(r"[\w-]+(?:\.[\w-]+)+(?:[/?#]|\Z)")
_DOT_SEGMENT = re.compile(r"[^?#]*[/\\](?:\.|%2e){2}(?:[/\\?#]|\Z)", re.I)
_STAND_IN = re.compile(r"\*\*([\w-])|\*", re.ASCII)
_MAX_PARAMETERS = 40
_MAX_STAND_INS = 50
_RUN_LENGTHS = ascii_uppercase + ascii_lowercase + digits + "-_"
_PROOFPOINT_2 = str.maketrans("-_", "%/")
_DOMAIN = re.compile(r"[\w.-]{1,253}")


def _unescaped(text: str) -> str:
    """As `urllib.parse.unquote`, which is slow on a "%" that begins no escape."""
    return _ESCAPES.sub(_from_escapes, text) if "%" in text else text


def _from_escapes(run: re.Match[str]) -> str:
    return bytes.fromhex(run[0].replace("%", "")).decode(errors="replace")


def _parameter(names: str, _host: str, rest: str) -> str:
    """The value of one of these parameters. Servers differ on which of two counts, so none does."""
    query = rest.partition("#")[0].partition("?")[2].replace("&amp;", "&")
    if query.count("&") > _MAX_PARAMETERS:
        return _UNCLEAR
    fields = [field.partition("=") for field in query.split("&")]
    values = {value for name, _, value in fields if value and _unescaped(name) in names.split()}
    return _UNCLEAR if len(values) > 1 else _unescaped("".join(values))


def _from_base64(text: str) -> str:
    if text == _UNCLEAR:
        return text
    try:
        return urlsafe_b64decode(text + "==").decode()
    except ValueError:
        return ""


def _bing(host: str, rest: str) -> str:
    return _from_base64(_parameter("u", host, rest).removeprefix("a1"))


def _sophos(host: str, rest: str) -> str:
    return _from_base64(_parameter("u", host, rest))


def _proofpoint_2(host: str, rest: str) -> str:
    return _unescaped(_parameter("u", host, rest).translate(_PROOFPOINT_2))


def _proofpoint_3(_host: str, rest: str) -> str:
    """`/v3/__TARGET__;BASE64!!...`. A `*` stands for the next byte of those, and `**A` for two."""
    target, found, after = rest.removeprefix("/v3/__").rpartition("__;")
    removed = _from_base64(after.partition("!")[0]).encode()

    def put_back(stand_in: re.Match[str]) -> str:
        nonlocal removed
        count = _RUN_LENGTHS.index(stand_in[1]) + 2 if stand_in[1] else 1
        run, removed = removed[:count], removed[count:]
        return run.decode(errors="replace")

    return _STAND_IN.sub(put_back, target, _MAX_STAND_INS) if found else ""


def _last_segment(_host: str, rest: str) -> str:
    return _unescaped(rest[1:].partition("/")[2])


def _tracked_by_ses(_host: str, rest: str) -> str:
    """`/L0/TARGET/1/ID/SIGNATURE`, with the target's slashes escaped."""
    return _unescaped(rest.split("/")[2])


def _amp(_host: str, rest: str) -> str:
    """`/amp/s/example.com/page`, where `s/` stands for https."""
    target = _unescaped(rest[1:].partition("/")[2])
    return f"https://{target[2:]}" if target.startswith("s/") else target


def _translated(host: str, rest: str) -> str:
    """`my--shop-example-com.translate.goog` is `my-shop.example.com`."""
    path, _, query = rest.partition("?")
    fields = query.split("&")
    if "_x_tr_enc=" in query or "_x_tr_hp=" in query:  # the name is encoded further, or cut in two
        return ""
    name = "-".join(piece.replace("-", ".") for piece in host.partition(".")[0].split("--"))
    own = "&".join(field for field in fields if not field.startswith("_x_tr_"))
    return f"{'http' if '_x_tr_sch=http' in fields else 'https'}://{name}{path}{own and '?'}{own}"


def _in(names: str) -> Decoder:
    return partial(_parameter, names)


# Google holds its name under .com and under the countries' endings. Others may hold google.xyz.
_GOOGLE = (
    r"google\.(?:com|cat|co\.(?:ao|bw|c[kr]|i[dln]|jp|k[er]|ls|m[az]|nz|t[hz]|u[gkz]|v[ei]|z[amw])"
    r"|com\.(?:a[fgru]|b[dhnorz]|c[ouy]|do|e[cgt]|fj|g[hit]|hk|jm|k[hw]|l[by]|m[mtxy]|n[agip]|om"
    r"|p[aeghkry]|qa|s[abglv]|t[jrw]|u[ay]|v[cn])"
    r"|a[delmstz]|b[aefgijsty]|c[adfghilmnvz]|d[ejkmz]|e[es]|f[imr]|g[aeglmry]|h[nrtu]|i[emqst]"
    r"|j[eo]|k[giz]|l[aiktuv]|m[degklnuvw]|n[eloru]|p[lnst]|r[osuw]|s[cehikmnort]|t[dglmnot]|vu|ws)"
)
_PROOFPOINT = r"urldefense\.(?:proofpoint\.com|com|us)"
_REDIRECTS: tuple[tuple[str, str, Decoder], ...] = (
    (rf"(?:www\.|maps\.|images\.)?{_GOOGLE}", r"/url\?", _in("q url")),
    (rf"(?:www\.)?{_GOOGLE}", "/amp/", _amp),
    (rf"translate\.{_GOOGLE}", r"/(?:translate|website)\?", _in("u")),
    (r"[\w-]+\.translate\.goog", "", _translated),
    (r"(?:[\w-]+\.)?cdn\.ampproject\.org", "/[cv]/", _amp),
    (r"www\.googleadservices\.com", r"/pagead/aclk\?", _in("adurl")),
    (r"(?:adclick|googleads)\.g\.doubleclick\.net", r"/(?:pcs/click|aclk)\?", _in("adurl")),
    (r"(?:www\.|m\.)?youtube\.com", r"/redirect\?", _in("q")),
    (r"(?:www\.)?bing\.com", r"/ck/a\?", _bing),
    (r"(?:l|lm|m|www)\.(?:facebook|messenger)\.com", r"/l\.php\?", _in("u")),
    (r"l\.(?:instagram\.com|threads\.net)", r"/?\?", _in("u")),
    (r"(?:www\.)?linkedin\.com", r"/(?:redir/redirect|safety/go)/?\?", _in("url")),
    (r"(?:away\.|m\.)?vk\.com", r"/away\.php\?", _in("to")),
    (r"slack-redir\.net", r"/link\?", _in("url")),
    (r"duckduckgo\.com", r"/l/\?", _in("uddg")),
    (r"\w+\.r\.[\w-]+\.awstrack\.me", "/L0/", _tracked_by_ses),
)
_REWRITERS: tuple[tuple[str, str, Decoder], ...] = (
    (r"\w+\.safelinks\.protection\.(?:outlook\.com|office365\.us)", r"[\w/-]*\?", _in("url")),
    (_PROOFPOINT, r"/v1/url\?", _in("u")),
    (_PROOFPOINT, r"/v2/url\?", _proofpoint_2),
    (_PROOFPOINT, "/v3/__", _proofpoint_3),
    (r"linkprotect\.cudasvc\.com", r"/url\?", _in("a")),
    (r"secure-web\.cisco\.com", r"/[^/?#]+/", _last_segment),
    (r"[\w-]+\.protection\.sophos\.com", r"/?\?", _sophos),
    (r"[\w.-]+\.trendmicro\.com", r"/wis/clicktime/v1/query\?", _in("url")),
    (r"protect2?\.fireeye\.com", r"(?:/v1)?/url\?", _in("u")),
    (r"clicktime\.symantec\.com", r"/[^/?#]+\?", _in("u")),
)
_SERVICES = _REDIRECTS + _REWRITERS
_ANY_SERVICE = "|".join(host for host, _, _ in _SERVICES)
_GATEWAY = (
    r"(?:protect-\w+\.mimecast|url\.[\w.]+\.mimecastprotect|link\.edgepilot|shared\.outlook\.inky"
    r"|protect\.checkpoint|atpscan\.global\.hornetsecurity|linklock\.titanhq|scanmail\.trustwave"
    r"|\w+\.mailcontrol)\.com|url\.avanan\.click|"
) + "|".join(host for host, _, _ in _REWRITERS if "trendmicro" not in host)


@lru_cache(maxsize=1024)
def _decoders(host: str) -> list[tuple[str, Decoder]]:
    if not re.fullmatch(_ANY_SERVICE, host := folded_domain(host)):
        return []
    return [(path, decode) for name, path, decode in _SERVICES if re.fullmatch(name, host)]


def _carried(url: str) -> str | None:
    """What a wrapper gives as its target, which may be nonsense. None for any other link."""
    if not (start := _HOST.match(url)):
        return None
    if not (decoders := _decoders(start[1])):
        return None
    host, rest = folded_domain(start[1]), url[start.end() :]
    if _DOT_SEGMENT.match(rest):
        return _UNCLEAR  # the browser asks for another path than the one that is written
    for path, decode in decoders:
        if re.match(path, rest):
            return decode(host, rest)
    # The server may take /./url, //url or /%75rl for /url.
    plain = _PATH.sub(lambda path: _SLASHES.sub("/", _unescaped(path[0])), rest, 1)
    return _UNCLEAR if any(re.match(path, plain) for path, _ in decoders) else None


def unwrapped(url: str, budget: Budget | None = None) -> str:
    """The http(s) address that a link leads to. It is the link itself, unless that is a wrapper.

    Once the budget's share for this is spent, links are left as they are.
    """
    if budget and budget.for_unwrapping < 0:
        return url
    for _ in range(MAX_WRAPPERS):
        written, url = url, _with_plain_host(url)
        carried = _carried(url)
        if budget and (carried is not None or url != written or not url.isascii()):
            budget.for_unwrapping -= 10 + 0.02 * len(url) + sum(map(written.count, "%&*_")) / 2
        if not carried:
            return url
        if not carried.isprintable():
            carried = "".join(filter(str.isprintable, carried))
        carried = carried.strip()
        if scheme := _TARGET.match(carried):
            url = f"{scheme[1].lower()}://{carried[scheme.end() :]}"
        elif _BARE_TARGET.match(carried):
            url = f"http://{carried}"
        else:
            return url
    return _with_plain_host(url)


def _with_plain_host(url: str) -> str:
    """A browser undoes the escapes in a host, and so reads a%2Eexample as a.example."""
    if "%" in url and (found := _ESCAPED_HOST.match(url)):
        host = _unescaped(found[1])
        if _DOMAIN.fullmatch(folded_domain(host)) and host.isprintable():
            return url[: found.start(1)] + host + url[found.end(1) :]
    return url


def is_redirector(host: str) -> bool:
    """Whether some of the links to this host are wrappers."""
    return bool(_decoders(host))


def hides_target(url: str) -> bool:
    """Whether a link that has been through `unwrapped` is still a wrapper."""
    return _carried(url) is not None


def is_contrived(url: str) -> bool:
    """Whether such a link hides its target by design, and was not just cut short or damaged."""
    return _carried(url) == _UNCLEAR or unwrapped(url) != url


@lru_cache(maxsize=1024)
def is_gateway(host: str) -> bool:
    """Whether a mail gateway puts this host into every link. Not all of them give the target."""
    return bool(re.fullmatch(_GATEWAY, host))


def stated_domain(url: str) -> str:
    """The domain that Mimecast adds to its links for the reader, or "". It may be untrue."""
    domain = _parameter("domain", "", url)
    return domain if _DOMAIN.fullmatch(domain) else ""
