"""Windows code pages. Python loads a codec on first use, which the sandbox forbids."""

import codecs

_NUMBERED = (437, 708, 720, 850, 852, 860, 862, 863, 864, 865, 866, 874, 932, 936, 949, 950)
_NAMES = {
    **{number: f"cp{number}" for number in (*_NUMBERED, *range(1250, 1259))},
    **{28590 + part: f"iso8859_{part}" for part in (*range(1, 10), 13, 15)},
    708: "iso8859_6",
    1200: "utf_16_le",
    1361: "johab",
    10000: "mac_roman",
    20127: "ascii",
    20866: "koi8_r",
    21866: "koi8_u",
    50220: "iso2022_jp_ext",
    51932: "euc_jp",
    51949: "euc_kr",
    54936: "gb18030",
    65001: "utf_8",
}
for _name in (*_NAMES.values(), "utf_16", "utf_16_be"):
    codecs.lookup(_name)


def codec_of(code_page: int) -> str:
    return _NAMES.get(code_page, "cp1252")
