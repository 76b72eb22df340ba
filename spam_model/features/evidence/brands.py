"""The brands that phishing borrows: who claims one, who owns it, and who imitates its domain."""

import re
from unicodedata import normalize

from spam_model.features.known_names import names

# The spellings of a brand in a sender's name, with no spaces or accents. After a colon, the first
# labels of its domains that are not among those spellings.
_BRANDS = """
    paypal: paypal-communication paypal-corp paypalobjects paypalcredit synchrony
    amazon アマゾン 亚马逊 primevideo: amazonaws amazonses amazonpay media-amazon amzn audible aws
    apple icloud itunes appleid: me mzstatic
    microsoft onedrive sharepoint office365 microsoft365: microsoftonline office sharepointonline
    microsoft: microsoftsupport microsoftstore microsoftemail onmicrosoft azure xbox skype bing
    google: googlemail googlegroups googleapis googleusercontent withgoogle youtube
    facebook instagram whatsapp meta: facebookmail metamail fb fbcdn
    netflix|disney disneyplus: go|spotify|hulu|linkedin|tiktok|docusign|dropbox|wetransfer
    adobe: adobesign echosign|mcafee|norton nortonlifelock: lifelock gen|geeksquad: bestbuy
    dhl: deutschepost dpdhl dhlparcel dhlecommerce|fedex|ups|usps|dpd: dpdgroup dpdlocal
    gls: gls-group gls-pakete|evri|royalmail|canadapost: canadapost-postescanada|auspost|postnl
    correios|correos|colissimo: laposte|chronopost|mondialrelay|bpost|postnord|inpost|posteitaliane
    posteitaliane: poste|swisspost: post|ヤマト運輸 kuronekoyamato|佐川急便: sagawa-exp
    日本郵便 japanpost ゆうちょ|顺丰: sf-express
    coinbase|binance|metamask|ledger|trezor|kraken|ripple|opensea|trustwallet|blockchain|bitvavo
    wellsfargo: wf|citibank: citi|chase: jpmorgan|bankofamerica: bofa|capitalone|navyfederal
    hsbc|barclays|natwest|lloydsbank|santander|bbva|caixabank|revolut|interactivebrokers
    bradesco|itau: itau-unibanco|caixa|livelo|bancodobrasil: bb|nubank|serasa|mercadopago
    mercadolivre mercadolibre|sparkasse|volksbank|commerzbank|postbank|deutschebank: db
    comdirect|targobank|advanzia|dkb|rabobank|abnamro|creditagricole: credit-agricole
    societegenerale: socgen sg|bnpparibas|banquepostale: labanquepostale|ameli|intesasanpaolo
    mastercard|visa|amex americanexpress アメリカンエキスプレス: aexp|irs|hmrc|westernunion
    walmart|costco|lowes|kohls|walgreens|cvs: cvshealth caremark|homedepot|samsclub|harborfreight
    acehardware|tmobile: t-mobile|marriott|lidl|aldi: aldi-sued aldi-nord|edeka|rewe|ikea|adac
    decathlon|mediamarkt|temu: temuemail|shein: sheinemail|ebay|alibaba|aliexpress
    rakuten 楽天: rakuten-card rakuten-bank rakuten-sec|smbc 三井住友 vpass: smbc-card
    mufg 三菱ufj|mizuho みずほ: mizuhobank|jcb myjcb|イオンカード イオン銀行: aeon aeonbank
    セゾンカード: saisoncard|エポスカード: eposcard|メルカリ mercari|paypay: paypay-card paypay-bank
    えきねっと: eki-net|etc利用照会 etcマイレージ: etc-meisai smile-etc|国税庁: nta
    sbi証券: sbisec|支付宝 alipay|工商银行: icbc|сбербанк sberbank: sber|госуслуги gosuslugi
    тинькофф tinkoff: tbank|cpanel|webmail|roundcube
"""

EVERYDAY = names("""
    apple meta norton ledger kraken ripple blockchain chase visa disney lowes kohls santander caixa
    ups gls cvs irs dkb jcb aldi ameli correos marriott mizuho webmail adobe alibaba hulu shein temu
""")
"""These are also surnames, places, initials or plain words."""

_FEDERATIONS = names("sparkasse volksbank edeka rewe adac creditagricole caixa webmail")
"""Each of their many members has a domain of its own."""

DESK_WORDS = names("""
    support helpdesk security billing account accounts admin administrator verification alert
    alerts notification notifications department dept customer bank banco banque lottery claims
    compensation loans invoice payment payments suporte soporte seguranca seguridad securite
    sicherheit kundenservice kundendienst atendimento assistenza klantenservice поддержка
""")
TRADE_WORDS = DESK_WORDS | names("""
    the my team service services help desk care center centre info id pay online store official inc
    ltd com net co de uk app live wallet mail email server update order orders delivery express
    package parcel shipping tracking renewal subscription antivirus lifelock protection rewards
    reward gift card winner survey offer refund tax no reply noreply business ads plus pharmacy
    acrobat sign pdf document cloud
""")
_MAILING_WORDS = names("mail email e em news newsletter info group online shop store plus")
_SIGN_IN = "login|logon|signin|verif|unlock|wallet|redeliver|account(?!an|ing)"
_LURE = re.compile(
    f"{_SIGN_IN}|secur(?!ities)|update|confirm|recover|support|helpdesk|billing|alert|refund|claim"
    "|sicherheit|seguranca|seguridad"
)
_DIGITS_AS_LETTERS = str.maketrans("01345i", "oleasl")
_CYRILLIC_AS_LATIN = str.maketrans("аеорсухіјѕӏԁкм", "aeopcyxijsldkm")
_BEFORE_COM = re.compile(r"([^.]+)\.com?\.")
_ACCENTS = re.compile("[\u0300-\u036f'\u2019]")
_WORD = re.compile(r"[^\W\d_]+|\d+")
_MIN_EMBEDDED = 6
"""A shorter spelling turns up by chance inside other words."""


def _owners() -> dict[str, frozenset[str]]:
    owners: dict[str, frozenset[str]] = {}
    for entry in re.split("[|\n]", _BRANDS):
        spellings, _, others = entry.partition(":")
        for spelling in spellings.split():
            owners[spelling] = owners.get(spelling, frozenset()) | names(f"{spellings} {others}")
    for labels in list(owners.values()):  # a brand that takes two entries
        for spelling in labels & owners.keys():
            owners[spelling] |= labels
    return owners


def skeleton(label: str) -> str:
    """The same for names that differ only by look-alike letters."""
    return label.replace("rn", "m").replace("vv", "w").translate(_DIGITS_AS_LETTERS)


def plain_letters(label: str) -> str:
    """With no accents, and with Latin letters for the Cyrillic ones that look like them."""
    if label.isascii():
        return label
    return _ACCENTS.sub("", normalize("NFKD", label)).translate(_CYRILLIC_AS_LATIN)


OWNERS = _owners()
"""For each spelling, the first labels of the brand's domains."""
OWNED = frozenset().union(*OWNERS.values())
_OPENINGS = {spelling[:_MIN_EMBEDDED] for spelling in OWNERS}
_UNSPACED = [spelling for spelling in OWNERS if max(spelling) > "\u3000"]
_DISTINCT = {s for s in OWNERS if s.isascii()} - EVERYDAY - _FEDERATIONS
_LONG = sorted(s for s in _DISTINCT if len(s) >= _MIN_EMBEDDED)
_EMBEDDED = re.compile("|".join(_LONG))
# A brand that is a word of its own, or is joined to a lure's words. Not so in "revolution".
_JOINED = f"{_LURE.pattern}|secure|security|verify|" + "|".join(w for w in TRADE_WORDS if w[2:])
_ENDS_BEFORE = re.compile(f"(?:^|[^a-z]|my|{_JOINED})$")
_BEGINS_AFTER = re.compile(f"$|[^a-z]|id|{_JOINED}")
# Each brand's skeleton, as it is and with any one letter doubled.
_SKELETONS = {skeleton(s[:i] + s[max(0, i - 1) :]) for s in _LONG for i in range(len(s) + 1)}


def name_words(name: str) -> list[str]:
    """In lower case, with no accents."""
    name = name.lower()
    if name.isascii():
        return _WORD.findall(name.replace("'", ""))
    return _WORD.findall(normalize("NFC", _ACCENTS.sub("", normalize("NFKD", name))))


def claimed_brands(words: list[str]) -> set[str]:
    """The spellings with which a sender's name poses as a brand. Anna Norton's does not."""
    whole = "".join(words)
    claimed = {word for word in words if word in OWNERS}
    for word in words:  # "PayPalSupport"
        joined = _EMBEDDED.match(word) if word[:_MIN_EMBEDDED] in _OPENINGS else None
        if joined and word[joined.end() :] in TRADE_WORDS:
            claimed.add(joined[0])
    for first in range(len(words) - 1):  # "Wells Fargo", "Bank of America"
        pair = words[first] + words[first + 1]
        if len(pair) >= _MIN_EMBEDDED and pair[:_MIN_EMBEDDED] in _OPENINGS:
            claimed |= OWNERS.keys() & (pair, "".join(words[first : first + 3]))
    if claimed & EVERYDAY:
        others = [word for word in words if word not in claimed and not word.isdigit()]
        if not TRADE_WORDS.issuperset(others):
            claimed -= EVERYDAY
    if not whole.isascii():
        claimed.update(spelling for spelling in _UNSPACED if spelling in whole)
    return claimed


def is_brand(label: str, ending: str) -> bool:
    """Whether a domain is a brand's main one, and not that of a namesake."""
    return label in OWNERS and (ending == "com" or label not in EVERYDAY)


def is_branch(spelling: str, label: str) -> bool:
    """Whether an unlisted domain is named as brands name their mailing domains and branches."""
    added = _WORD.findall(label.replace("-", "").replace(spelling, "-"))
    return spelling in _FEDERATIONS or _MAILING_WORDS.issuperset(added)


def imitates(label: str, subdomains: str, throwaway: bool) -> bool:
    """Whether a host is made to be taken for a brand's.

    `label` is the first of its registered domain, in Unicode. `throwaway` says that no brand would
    choose its ending.
    """
    if label in OWNED:
        return throwaway and label in _DISTINCT
    if ".co" in subdomains and not _DISTINCT.isdisjoint(_BEFORE_COM.findall(subdomains)):
        return True  # paypal.com.example.net
    plain = plain_letters(label)
    for part, written in zip(plain.split("-"), label.split("-"), strict=False):
        if written not in OWNERS and skeleton(part) in _SKELETONS:
            return True
    whole = plain.replace("-", "")
    if not (throwaway or _LURE.search(whole)):
        return False
    words = _WORD.findall(plain)
    if not _DISTINCT.isdisjoint(words):
        return True
    if _EMBEDDED.search(whole) and (throwaway or _holds_brand(plain) or _holds_brand(whole)):
        return True
    if not EVERYDAY.isdisjoint(words) and "webmail" not in words:
        return throwaway or bool(re.search(_SIGN_IN, whole))
    return throwaway and bool(_EMBEDDED.search(subdomains))


def _holds_brand(label: str) -> bool:
    return any(
        _ENDS_BEFORE.search(label, 0, found.start()) and _BEGINS_AFTER.match(label, found.end())
        for found in _EMBEDDED.finditer(label)
    )
