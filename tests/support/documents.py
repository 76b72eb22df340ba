"""Makes files of every kind that is opened, honest and hostile, and messages that carry them."""

import base64
import random
import struct
import zipfile
import zlib
from html import escape
from io import BytesIO

import compressed_rtf
import zxingcpp
from asn1crypto import cms
from PIL import Image

HEADERS = (
    b"From: Claims Office <office@example.net>\nTo: robin@example.org\nSubject: Your notice\n"
    b"Message-ID: <1@example.net>\nMIME-Version: 1.0\n"
)
NOTE = "Please see the attached."
SCAM = (
    "Dear Beneficiary,\nYour email address has won the sum of USD 4,500,000.00 in our lottery.\n"
    "To claim your prize, send your full name, address, phone number and bank account\n"
    "details to our claims agent immediately. A small transfer fee is required.\n"
    "Keep this winning notice strictly confidential. Congratulations!"
)
MINUTES = (
    "Minutes of the weekly meeting\nAnn reported that the patch fixes the build on the branch.\n"
    "We agreed to move the review to Thursday, since the tests still fail on the old kernel.\n"
    "Tom will update the documentation and write to the list about the schedule.\n"
)
LINK = "https://claims.example.com/form?id=7"


def part(content, name, content_type="application/octet-stream", disposition="attachment"):
    headers = (
        f"Content-Type: {content_type}\nContent-Transfer-Encoding: base64\n"
        f'Content-Disposition: {disposition}; filename="{name}"\n\n'
    )
    return headers.encode() + base64.encodebytes(content)


def text_part(text, subtype="plain"):
    return f"Content-Type: text/{subtype}; charset=utf-8\n\n{text}\n".encode()


def multipart(*parts, subtype="mixed"):
    boundary = b"--%d" % zlib.crc32(b"".join(parts))
    head = b'Content-Type: multipart/%b; boundary="%b"\n\n' % (subtype.encode(), boundary[2:])
    return head + b"".join(b"%b\n%b\n" % (boundary, each) for each in parts) + boundary + b"--\n"


def carrying(content, name="file", content_type="application/octet-stream", note=NOTE):
    return HEADERS + multipart(text_part(note), part(content, name, content_type))


def pdf_of(pages, link="", picture=None, trailer=b""):
    """Each page is its deflated content. `picture` is a JPEG, which they can draw as /P."""
    font = b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>"
    kids = b" ".join(b"%d 0 R" % (5 + 2 * number) for number in range(len(pages)))
    image = b"null"
    if picture:
        image = b"<</Subtype/Image/Width %d/Height %d" % Image.open(BytesIO(picture)).size
        image += b"/ColorSpace/DeviceGray/BitsPerComponent 8/Filter/DCTDecode"
        image += b"/Length %d>>stream\n%b\nendstream" % (len(picture), picture)
    tree = b"<</Type/Pages/Kids[%b]/Count %d>>" % (kids, len(pages))
    objects = [b"<</Type/Catalog/Pages 2 0 R>>", tree, font, image]
    action = b"<</Subtype/Link/Rect[0 0 99 99]/A<</S/URI/URI(%b)>>>>" % link.encode()
    for content in pages:
        objects += [
            b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Contents %d 0 R/Annots[%b]"
            b"/Resources<</Font<</F 3 0 R>>/XObject<</P 4 0 R>>>>>>"
            % (len(objects) + 2, action if link else b""),
            b"<</Filter/FlateDecode/Length %d>>stream\n%b\nendstream" % (len(content), content),
        ]
    data, table = b"%PDF-1.4\n", b"0000000000 65535 f \n"
    for number, each in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(data)
        data += b"%d 0 obj\n%b\nendobj\n" % (number, each)
    size = len(objects) + 1
    end = b"trailer<</Size %d/Root 1 0 R%b>>\nstartxref\n%d\n%%%%EOF\n" % (size, trailer, len(data))
    return data + b"xref\n0 %d\n" % size + table + end


def pdf(text, link="", drawing=b"", **more):
    text = text.replace("\\", "\\\\").replace("(", "\\(").replace(")", "\\)")
    lines = [b"(%b)'" % line.encode("cp1252", "replace") for line in text.split("\n")]
    pages = [
        b"BT/F 9 Tf 14 TL 40 810 Td %b ET %b" % (b"".join(lines[start : start + 50]), drawing)
        for start in range(0, len(lines), 50)
    ]
    return pdf_of(list(map(zlib.compress, pages)), link, **more)


def encrypted_pdf():
    keys = b"/O<%b>/U<%b>" % (b"ab" * 32, b"cd" * 32)
    return pdf(SCAM, trailer=b"/ID[<00><00>]/Encrypt<</Filter/Standard/V 1/R 2/P -4%b>>" % keys)


def zipped(files):
    data = BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return data.getvalue()


def each_line(text, pattern):
    return "".join(pattern.format(escape(line)) for line in text.split("\n"))


def office(files, relations, link):
    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships/hyperlink"
    relation = f'<Relationship Id="r1" Type="{kind}" Target="{escape(link)}"/>' if link else ""
    listed = {relations: f"<Relationships>{relation}</Relationships>"}
    return zipped({"[Content_Types].xml": "<Types/>"} | files | listed)


def docx_of(body, link="", more=None):
    files = {"word/document.xml": f'<w:document xmlns:w="w"><w:body>{body}</w:body></w:document>'}
    return office(files | (more or {}), "word/_rels/document.xml.rels", link)


def docx(text, link="", more=None):
    return docx_of(each_line(text, "<w:p><w:r><w:t>{}</w:t></w:r></w:p>"), link, more)


def xlsx(text, link=""):
    strings = f"<sst>{each_line(text, '<si><t>{}</t></si>')}</sst>"
    files = {"xl/workbook.xml": "<workbook/>", "xl/sharedStrings.xml": strings}
    return office(files, "xl/worksheets/_rels/sheet1.xml.rels", link)


def pptx(text, link=""):
    slide = f'<sld xmlns:a="a">{each_line(text, "<a:p><a:r><a:t>{}</a:t></a:r></a:p>")}</sld>'
    files = {"ppt/presentation.xml": "<presentation/>", "ppt/slides/slide1.xml": slide}
    return office(files, "ppt/slides/_rels/slide1.xml.rels", link)


def odt(text, link="", line="<text:p>{}</text:p>"):
    body = each_line(text, line) + f'<text:p><text:a xlink:href="{escape(link)}"/></text:p>'
    content = f"<office:document-content>{body}</office:document-content>"
    return zipped({"mimetype": "", "META-INF/manifest.xml": "<m/>", "content.xml": content})


def ods(text, link=""):
    cell = '<table:table-cell office:value-type="%s"><text:p>%s</text:p></table:table-cell>'
    return odt(text, link, cell % ("string", "{}") + cell % ("float", "17"))


def svg(text, link=""):
    lines = each_line(text, "<text>{}</text>")
    return f'<?xml version="1.0"?>\n<svg><a href="{escape(link)}">{lines}</a></svg>'.encode()


def rtf(text, link=""):
    units = struct.iter_unpack("<h", text.encode("utf-16-le"))
    body = "".join(chr(unit) if 0 < unit < 128 else f"\\u{unit}?" for (unit,) in units)
    field = r'{\field{\*\fldinst{HYPERLINK "' + link + r'"}}{\fldrslt }}' if link else ""
    fonts = r"{\rtf1\ansi\ansicpg1252{\fonttbl{\f0\fcharset0 Arial;}}"
    return (fonts + body.replace("\n", "\\par ") + field + "}").encode()


def compound(streams):
    """With one sector for its table, so under 60 KB, and no stream short enough to be inlined."""
    end, free = 0xFFFFFFFE, 0xFFFFFFFF

    def entry(name, kind, right, child, start, size):
        name = f"{name}\0".encode("utf-16-le")
        return struct.pack(
            "<64sHBB3I36xIQ", name, len(name), kind, 1, free, right, child, start, size
        )

    table, directory, data = [0xFFFFFFFD, end], entry("Root Entry", 5, free, 1, end, 0), b""
    for number, (name, content) in enumerate(streams.items(), 1):
        content = content.ljust(max(4096, len(content) + -len(content) % 512), b"\0")
        right = number + 1 if number < len(streams) else free
        directory += entry(name, 2, right, free, len(table), len(content))
        table += [*range(len(table) + 1, len(table) + len(content) // 512), end]
        data += content
    head = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack(
        "<16x5H10x9I", 0x3E, 3, 0xFFFE, 9, 6, 1, 1, 0, 4096, end, 0, end, 0, 0
    )
    sectors = struct.pack(f"<{len(table)}I", *table).ljust(512, b"\xff")
    return head.ljust(512, b"\xff") + sectors + directory.ljust(512, b"\0") + data


def doc(text, link="", flags=0x0200):
    """In two pieces: the link with a byte for each character, and the text with two."""
    narrow = f'\x13 HYPERLINK "{link}" \x14\x15'.encode()
    wide = text.replace("\n", "\r").encode("utf-16-le")
    head = struct.pack("<HH6xH", 0xA5EC, 0xC1, flags).ljust(1024, b"\0")
    edges = struct.pack("<3I", 0, len(narrow), len(narrow) + len(wide) // 2)
    places = struct.pack("<2xI4xI2x", 1 << 30 | 2 * 1024, 1024 + len(narrow))
    table = b"\x02" + struct.pack("<I", 28) + edges + places
    return compound({"WordDocument": head + narrow + wide, "1Table": table})


def xls(text, link=""):
    def record(kind, data=b""):
        return struct.pack("<HH", kind, len(data)) + data

    def begin(kind):
        return record(0x809, struct.pack("<4H8x", 0x600, kind, 1, 1997))

    lines = [line.encode("utf-16-le") for line in f"{text}\n{link}".split("\n")]
    cells = b"".join(
        record(0x204, struct.pack("<4HB", row, 0, 0, len(line) // 2, 1) + line)
        for row, line in enumerate(lines)
    )
    book = begin(5) + record(0x85, struct.pack("<I4B", 37, 0, 0, 1, 0) + b"S") + record(0x0A)
    return compound({"Workbook": book + begin(0x10) + cells + record(0x0A)})


def ppt(text, link=""):
    def record(version, kind, data):
        return struct.pack("<HHI", version, kind, len(data)) + data

    wide = text.replace("\n", "\r").encode("utf-16-le")
    atoms = record(0, 0xFA0, wide) + record(0, 0xFBA, link.encode("utf-16-le"))
    return compound({"PowerPoint Document": record(0xF, 0x3EE, atoms)})


MAKERS = {
    make.__name__: make for make in (pdf, docx, doc, odt, rtf, svg, xlsx, xls, ods, pptx, ppt)
}


def tnef(plain="", html="", rich=b"", files=None):
    def attribute(level, number, data):
        checksum = struct.pack("<H", sum(data) & 0xFFFF)
        return struct.pack("<BII", level, number, len(data)) + data + checksum

    def counted(kind, name, data):
        return struct.pack("<HHII", kind, name, 1, len(data)) + data + bytes(-len(data) % 4)

    named = struct.pack("<HH16xII", 3, 0x8001, 1, 6) + "ab\0\0".encode("utf-16-le") + bytes(4)
    properties = [named, struct.pack("<HHI", 3, 0x3FDE, 65001)]
    properties += [counted(0x102, 0x1013, html.encode())] if html else []
    properties += [counted(0x102, 0x1009, compressed_rtf.compress(rich))] if rich else []
    data = b"\x78\x9f\x3e\x22\1\0" + attribute(1, 0x69007, struct.pack("<Q", 1251))
    data += attribute(1, 0x2800C, plain.encode("cp1251") + b"\0") if plain else b""
    data += attribute(1, 0x69003, struct.pack("<I", len(properties)) + b"".join(properties))
    for name, content in (files or {}).items():
        data += attribute(2, 0x69002, bytes(14)) + attribute(2, 0x18010, b"SHORT~1\0")
        data += attribute(2, 0x6800F, content)
        long_name = counted(0x1F, 0x3707, f"{name}\0".encode("utf-16-le"))
        data += attribute(2, 0x69005, struct.pack("<I", 1) + long_name)
    return data


def signed(content):
    inner = {"content_type": "data", "content": content}
    body = {"version": "v1", "digest_algorithms": [], "encap_content_info": inner}
    return cms.ContentInfo(
        {"content_type": "signed_data", "content": body | {"signer_infos": []}}
    ).dump()


def signed_message(entity):
    return HEADERS + part(signed(entity), "smime.p7m", "application/pkcs7-mime")


def code(text, scale=4):
    barcode = zxingcpp.create_barcode(text, zxingcpp.BarcodeFormat.QRCode)
    pixels = memoryview(zxingcpp.write_barcode_to_image(barcode, scale=scale))
    return Image.frombytes("L", pixels.shape[::-1], pixels.tobytes())


def drawn_code(text):
    """As the squares of a PDF's page."""
    modules = code(text, 1)
    places = [(x, y) for x in range(modules.width) for y in range(modules.height)]
    dark = [(300 + 2 * x, 300 - 2 * y) for x, y in places if not modules.getpixel((x, y))]
    return b"".join(b"%d %d 2 2 re " % place for place in dark) + b"f"


def saved(picture, form="PNG"):
    data = BytesIO()
    picture.save(data, form)
    return data.getvalue()


def photo(width, height, text=""):
    """A JPEG of blotches, with a code if there is a text for it."""
    size = (width // 16, height // 16)
    picture = Image.frombytes("L", size, random.Random(width).randbytes(size[0] * size[1]))
    picture = picture.resize((width, height), Image.Resampling.BILINEAR)
    if text:
        picture.paste(code(text, width // 200), (width // 3, height // 3))
    return saved(picture, "JPEG")


def scan(text=""):
    """A page of A4 at 200 dots to the inch."""
    return pdf_of([zlib.compress(b"595 0 0 842 0 0 cm /P Do")], picture=photo(1654, 2339, text))


def deflated(filler, mebibytes):
    """One block is packed and then repeated, which takes no time. The stream has no end."""
    packer, block = zlib.compressobj(), filler * ((1 << 20) // len(filler))
    first = packer.compress(block) + packer.flush(zlib.Z_FULL_FLUSH)
    return first + (packer.compress(block) + packer.flush(zlib.Z_FULL_FLUSH)) * (mebibytes - 1)


def huge_png(side):
    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    head = chunk(b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 6, 0, 0, 0))
    pixels = chunk(b"IDAT" + deflated(b"\0", (4 * side * side >> 20) + 2))
    return b"\x89PNG\r\n\x1a\n" + head + pixels + chunk(b"IEND")


def entities():
    rules = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    return f'<!DOCTYPE svg [<!ENTITY e0 "a">{rules}]><svg><text>&e10;</text></svg>'.encode()


def nested(wrap, content, depth):
    for _ in range(depth):
        content = wrap(content)
    return content


BOMBS = {
    "pdf that unpacks to 2 GiB": lambda: pdf_of([deflated(b" ", 2048)]),
    "pdf of endless shapes": lambda: pdf_of([deflated(b"0 0 595 842 re f ", 2)] * 10),
    "docx of empty paragraphs": lambda: docx_of("<w:p/>" * 3_000_000),
    "docx nested deeply": lambda: docx_of("<w:p>" * 1_000_000),
    "zip of 30,000 files": lambda: zipped({f"{n}.{n}": "" for n in range(30_000)}),
    "zips in zips": lambda: nested(lambda z: zipped({"a.zip": z, "b.zip": z + b" "}), b"", 8),
    "svg of entities": entities,
    "rtf of open groups": lambda: b"{\\rtf1{\\fonttbl" + b"{\\f1 \\v" * 200_000,
    "png of 20 megapixels": lambda: huge_png(4400),
    "png of 900 megapixels": lambda: huge_png(30_000),
    "winmail.dat in itself": lambda: nested(lambda inner: tnef(files={"a": inner}), b"", 50),
    "signature in itself": lambda: nested(signed, b"", 200),
}
