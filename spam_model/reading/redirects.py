"""Links that carry their target: the redirects of large sites, and mail gateways' rewritten links.

Nothing is fetched. A link is unwrapped only if its whole host, and its path, are a known service's.
Any other site may put `?url=` in its links too, but need not go there.
"""

import re
from base64 import urlsafe_b64decode
from collections.abc import Callable
from functools import lru_cache, partial
from string import ascii_lowercase, ascii_uppercase, digits
from urllib.parse import unquote

MAX_WRAPPERS = 5
"""How many wrappers, one inside the other, are taken off a link."""

Decoder = Callable[[str, str], str]
"""From a wrapper's host and what follows it to its target, or to ""."""

_HOST = re.compile(
    r"https?://(?:[^/\\?#]*@|)([a-z0-9.-]{1,253}+)(?::\d{0,5})?(?=[/?])", re.I | re.ASCII
)
_TARGET = re.compile(r"(https?):[/\\]*+(?=[^/\\?#])", re.I)
_BARE_TARGET = re.compile(r"[\w-]+(?:\.[\w-]+)+(?:[/?#]|\Z)")
_DOT_SEGMENT = re.compile(r"[^?#]*[/\\](?:\.|%2e){2}(?:[/\\?#]|\Z)", re.I)
_STAND_IN = re.compile(r"\*\*([\w-])|\*", re.ASCII)
_MAX_PARAMETERS = 40
_MAX_STAND_INS = 50
_RUN_LENGTHS = ascii_uppercase + ascii_lowercase + digits + "-_"
_PROOFPOINT_2 = str.maketrans("-_", "%/")
_DOMAIN = re.compile(r"[\w.-]{1,253}")


def _parameter(names: str, _host: str, rest: str) -> str:
    """The value of one of these parameters. Servers differ on which of two counts, so none does."""
    query = rest.partition("#")[0].partition("?")[2].replace("&amp;", "&")
    if query.count("&") > _MAX_PARAMETERS:
        return ""
    fields = [field.partition("=") for field in query.split("&")]
    values = {value for name, _, value in fields if value and unquote(name) in names.split()}
    return unquote(values.pop()) if len(values) == 1 else ""


def _from_base64(text: str) -> str:
    try:
        return urlsafe_b64decode(text + "==").decode()
    except ValueError:
        return ""


def _bing(host: str, rest: str) -> str:
    return _from_base64(_parameter("u", host, rest).removeprefix("a1"))


def _sophos(host: str, rest: str) -> str:
    return _from_base64(_parameter("u", host, rest))


def _proofpoint_2(host: str, rest: str) -> str:
    return unquote(_parameter("u", host, rest).translate(_PROOFPOINT_2))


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
    return unquote(rest[1:].partition("/")[2])


def _tracked_by_ses(_host: str, rest: str) -> str:
    """`/L0/TARGET/1/ID/SIGNATURE`, with the target's slashes escaped."""
    return unquote(rest.split("/")[2])


def _amp(_host: str, rest: str) -> str:
    """`/amp/s/example.com/page`, where `s/` stands for https."""
    target = unquote(rest[1:].partition("/")[2])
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
    r"google\.(?:com|co\.(?:uk|jp|in|kr|za|nz|id|il|th|ve|ke)|com\.(?:au|br|mx|ar|co|tr|tw|hk|sg"
    r"|ua|vn|ph|my|pk|eg|sa|ng|pe)|a[et]|b[egy]|c[ahlz]|d[ek]|e[es]|f[ir]|gr|h[ru]|i[est]|kz|l[tuv]"
    r"|n[lo]|p[lt]|r[osu]|s[eik])"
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
    if not re.fullmatch(_ANY_SERVICE, host):
        return []
    return [(path, decode) for name, path, decode in _SERVICES if re.fullmatch(name, host)]


def _carried(url: str) -> str | None:
    """What a wrapper gives as its target, which may be nonsense. None for any other link."""
    if not (start := _HOST.match(url)):
        return None
    host, rest = start[1].lower().rstrip("."), url[start.end() :]
    decoders = _decoders(host)
    if decoders and _DOT_SEGMENT.match(rest):
        return ""  # the browser asks for another path than the one that is written
    for path, decode in decoders:
        if re.match(path, rest):
            return decode(host, rest)
    return None


def unwrapped(url: str) -> str:
    """The http(s) address that a link leads to. It is the link itself, unless that is a wrapper."""
    for _ in range(MAX_WRAPPERS):
        if not (carried := _carried(url)):
            break
        if not carried.isprintable():
            carried = "".join(filter(str.isprintable, carried))
        carried = carried.strip()
        if scheme := _TARGET.match(carried):
            url = f"{scheme[1].lower()}://{carried[scheme.end() :]}"
        elif _BARE_TARGET.match(carried):
            url = f"http://{carried}"
        else:
            break
    return url


def is_redirector(host: str) -> bool:
    """Whether some of the links to this host are wrappers."""
    return bool(_decoders(host))


def hides_target(url: str) -> bool:
    """Whether a link that has been through `unwrapped` is still a wrapper."""
    return _carried(url) is not None


@lru_cache(maxsize=1024)
def is_gateway(host: str) -> bool:
    """Whether a mail gateway puts this host into every link. Not all of them give the target."""
    return bool(re.fullmatch(_GATEWAY, host))


def stated_domain(url: str) -> str:
    """The domain that Mimecast adds to its links for the reader, or "". It may be untrue."""
    domain = _parameter("domain", "", url)
    return domain if _DOMAIN.fullmatch(domain) else ""
