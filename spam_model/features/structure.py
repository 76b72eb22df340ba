"""The buckets of a message's structure: its HTML elements, attachments, links and images.

A sender may invent any element or content type, and no reader sees it. Hashed, such a name could
be chosen to land on another label's weight. So each known label has a bucket of its own, and the
unknown ones of a kind share one. The order of LABELS is part of the model format: add at the end.
"""

_ELEMENTS = """
    a abbr acronym address area article aside audio b base basefont bdi bdo big blink blockquote br
    button canvas caption center cite code col colgroup data dd del details dfn dialog dir div dl
    dt em embed fieldset figcaption figure font footer form h1 h2 h3 h4 h5 h6 header hr html i
    iframe img input ins kbd label legend li main map mark marquee menu nav nobr noscript o:p object
    ol optgroup option p picture pre q s samp script section select small source span strike strong
    style sub summary sup svg table tbody td textarea tfoot th thead time tr tt u ul var video wbr
"""
_CONTENT_TYPES = """
    application/gzip application/ics application/json application/ms-tnef application/msword
    application/octet-stream application/pdf application/pgp-encrypted application/pgp-keys
    application/pgp-signature application/pkcs7-mime application/pkcs7-signature application/rtf
    application/vnd.ms-excel application/vnd.ms-excel.sheet.macroenabled.12
    application/vnd.ms-powerpoint application/vnd.ms-word.document.macroenabled.12
    application/vnd.oasis.opendocument.spreadsheet application/vnd.oasis.opendocument.text
    application/vnd.openxmlformats-officedocument.presentationml.presentation
    application/vnd.openxmlformats-officedocument.spreadsheetml.sheet
    application/vnd.openxmlformats-officedocument.wordprocessingml.document application/vnd.rar
    application/x-7z-compressed application/x-gzip application/x-iso9660-image
    application/x-msdownload application/x-pkcs7-signature application/x-rar-compressed
    application/x-zip-compressed application/xml application/zip audio/mpeg audio/wav audio/x-wav
    image/bmp image/gif image/heic image/jpeg image/jpg image/png image/svg+xml image/tiff
    image/webp message/delivery-status message/disposition-notification text/calendar text/csv
    text/html text/plain text/rfc822-headers text/vcard text/x-diff text/x-patch text/x-vcard
    text/xml video/mp4
"""
_COUNT_BITS = range(10)
_KINDS = ("html", "attachment", "links", "images")

LABELS = (
    *_KINDS,  # each stands for the unknown labels of its kind
    *(f"html:{element}" for element in _ELEMENTS.split()),
    *(f"attachment:{content_type}" for content_type in _CONTENT_TYPES.split()),
    *(f"{kind}:{bits}" for kind in ("links", "images") for bits in _COUNT_BITS),
)
_NUMBERS = {label: number for number, label in enumerate(LABELS)}


def number_labels(labels: str) -> list[int]:
    """For each line of `labels.structure_labels`, its place in LABELS."""
    return [
        _NUMBERS.get(label) or _NUMBERS.get(label.partition(":")[0], 0)
        for label in labels.split("\n")[:-1]
    ]
