"""Bytes to text, when the charset's label may be missing, unknown or wrong.

It never fails: what no likely charset explains is read as Windows-1252.
"""

import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE, CodecInfo, lookup
from functools import lru_cache

import webencodings

SAMPLE_BYTES = 4096
"""How much of a text is searched for an HTML charset. A quarter of it serves to guess one."""
JUDGED_BYTES = 2 * SAMPLE_BYTES
"""A charset is judged by so much on either side of the first byte that is not UTF-8."""
MAX_UNDECODABLE = 100_000
_WINDOW_BYTES = 128 << 10

# Labels that mail uses and the browsers' table lacks, or maps to a narrower codec.
_MAIL_CODECS = {
    "utf-7": "utf-7",
    "utf7": "utf-7",
    "unicode-1-1-utf-7": "utf-7",
    "utf-32": "utf-32",
    "iso-2022-kr": "iso2022_kr",
    "csiso2022kr": "iso2022_kr",
    "iso-2022-jp": "iso2022_jp_ext",
    "iso-2022-jp-2": "iso2022_jp_2",
    "hz-gb-2312": "hz",
    "gbk": "gb18030",
    "cp936": "gb18030",
    "euc-cn": "gb18030",
    "cp932": "cp932",
    "cp949": "cp949",
    "cp950": "cp950",
    "cp850": "cp850",
    "ibm850": "cp850",
}
_ESCAPE = 0x1B
_WESTERN = lookup("cp1252")
_META_CHARSET = re.compile(rb"""<meta[^<>]{1,200}?charset\s*=\s*["']?([\w-]{1,40})""", re.I)
ASCII_BYTES = bytes(range(128))
CONTROL_BYTES = bytes((*range(9), *range(14, 32), 127))
"""Those that are no white space."""
_MARK_HIGH = bytes(128) + b"\1" * 128
# The commonest letters of each language that is often sent without a usable label.
_COMMON_LETTERS = {
    "gb18030": "的一是不了在有我们您为这个人中大公司发票请来到以和国业务会可时，。"
    "のにはをたがでてと",
    "cp950": "的一是不了在有我們您為這個人中大公司發票請來到以和國業務會可時，。",
    "cp932": "のにはをたがでてとしれさいますかなりん、。",
    "euc_jp": "のにはをたがでてとしれさいますかなりん、。",
    "cp949": "이다는의에을를하가고지니서한로기사요세습",
    "cp1251": "оеаинтср",
    "koi8_r": "оеаинтср",
}


def decode_text(data: bytes, label: str = "") -> str:
    """Decode by the byte order mark, else as UTF-8 if it is that, else by the label."""
    codec = _codec(label[:40])
    if data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) and not (codec and codec.name == "utf-32"):
        return _decode(data, lookup("utf-16"))
    if codec and codec.name.startswith(("utf-16", "utf-32")):
        if b"\0" in data:
            big_endian = data[::2].count(0) > data[1::2].count(0) and codec.name != "utf-32"
            return _decode(data, lookup("utf-16-be") if big_endian else codec)
        if data.isascii():
            codec = None
    if data.isascii():
        if _ESCAPE in data and (b"\x1b$" in data or b"\x1b(" in data):
            korean = b"\x1b$)C" in data or (codec and codec.name == "iso2022_kr")
            return _decode(data, lookup("iso2022_kr" if korean else "iso2022_jp_ext"))
        return _decode(data, codec) if codec and codec.name in ("utf-7", "hz") else data.decode()
    data = data.removeprefix(BOM_UTF8)
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        sample = data[max(0, error.start - JUDGED_BYTES) : error.start + JUDGED_BYTES]
    return _decode(data, _legacy_codec(data, sample, codec))


def _legacy_codec(data: bytes, sample: bytes, codec: CodecInfo | None) -> CodecInfo:
    """Choose the codec for 8-bit text that is not clean UTF-8."""
    # Windows-1252 is also what careless software writes when it knows no better.
    if codec and not codec.name.startswith(("utf-8", "utf-7", "cp1252", "iso2022", "hz")):
        errors = _decode(sample, codec).count("\ufffd")
        if 4 * errors <= len(sample.translate(None, ASCII_BYTES)):
            return codec
    text = sample.decode("utf-8", "replace")
    if len(text) - len(text.encode("ascii", "ignore")) >= 3 * text.count("\ufffd"):
        return lookup("utf-8")
    meta = _META_CHARSET.search(data, 0, SAMPLE_BYTES)
    codec = _codec(meta[1].decode()) if meta else None
    return _guess(sample) if codec is None or codec.name.startswith(("utf", "cp1252")) else codec


def _guess(data: bytes) -> CodecInfo:
    """Choose the charset in which the most bytes are common letters."""
    high = data.translate(_MARK_HIGH)
    # Western text mostly has its accented letters one at a time.
    if 5 * high.count(b"\1\1") <= high.count(1):
        return _WESTERN
    run = high.find(1)
    sample = data[run : run + SAMPLE_BYTES // 4]
    high_bytes = len(sample.translate(None, ASCII_BYTES))

    def fit(name: str) -> float:
        text = sample.decode(name, "replace")
        found = [count for count in map(text.count, _COMMON_LETTERS[name]) if count]
        # A few letters of an alphabet cover far more of a text than a few ideographs do.
        weight = 0.3 if name in ("cp1251", "koi8_r") else 2
        return weight * (sum(found) - text.count("\ufffd")) / high_bytes if len(found) > 1 else 0

    best = max(_COMMON_LETTERS, key=fit)
    return lookup(best) if fit(best) >= 0.1 else _WESTERN


def _decode(data: bytes, codec: CodecInfo) -> str:
    text = codec.decode(_without_wreckage(data, codec), "replace")[0]
    # UTF-7 alone can spell half a surrogate pair, which no later step could encode.
    return text.encode("utf-8", "replace").decode() if codec.name == "utf-7" else text


def _without_wreckage(data: bytes, codec: CodecInfo) -> bytes:
    """A byte that fits no character is a hundred times slower, so too many end a long text."""
    if len(data) <= 2 * _WINDOW_BYTES or codec.name == "utf-8":
        return data
    errors = 0
    for start in range(0, len(data) - _WINDOW_BYTES, _WINDOW_BYTES):
        errors += codec.decode(data[start : start + _WINDOW_BYTES], "replace")[0].count("\ufffd")
        if errors > MAX_UNDECODABLE:
            return data[: start + _WINDOW_BYTES] + data[-_WINDOW_BYTES:]
    return data


@lru_cache(maxsize=256)
def _codec(label: str) -> CodecInfo | None:
    label = label.strip("\"' ").lower()
    if not label.isascii():
        return None
    encoding = webencodings.lookup(label) or webencodings.lookup(label.replace("_", "-"))
    name = _MAIL_CODECS.get(label) or (encoding and _MAIL_CODECS.get(encoding.name))
    if name:
        return lookup(name)
    if encoding is None or encoding.name in ("replacement", "x-user-defined"):
        return None
    return encoding.codec_info
