"""What is common knowledge about mail services, link shorteners, brands and file types."""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


FREE_MAIL = _names("""
    gmail googlemail yahoo ymail rocketmail hotmail outlook live msn aol aim icloud me mac gmx web
    mail email inbox list bk yandex ya rambler proton protonmail pm tutanota tutamail tuta zoho
    zohomail qq foxmail 163 126 139 yeah sina sohu aliyun naver daum hanmail libero virgilio
    laposte seznam wp o2 onet interia rediffmail t-online freenet bol uol usa consultant
""")
"""The first label of the registered domains where anyone can have an address."""

ACCESS_PROVIDERS = _names("""
    comcast verizon att sbcglobal bellsouth cox charter earthlink optonline frontier centurylink
    btinternet virginmedia talktalk ntlworld sky orange wanadoo free sfr neuf bbox alice tim tiscali
    telefonica terra ziggo kpnmail planet xs4all telenet skynet bluewin arcor bigpond optusnet xtra
    shaw rogers sympatico telus videotron telia online ukr abv centrum sapo fastmail posteo mailbox
    hey duck
""")
"""The same for the providers whose customers get an address."""

PLATFORMS = _names("""
    google.com microsoft.com office.com live.com sharepoint.com amazonaws.com windows.net
    dropbox.com box.com notion.so zendesk.com freshdesk.com atlassian.net force.com wordpress.com
    substack.com sendgrid.net list-manage.com typeform.com jotform.com
""")
"""Domains with their owner's pages on some hosts, and strangers' pages on others."""

USER_PAGES = _names("""
    docs.google.com drive.google.com forms.gle forms.office.com forms.microsoft.com 1drv.ms
    onedrive.live.com dropbox.com app.box.com notion.so we.tl wetransfer.com t.me wa.me
""")
"""Hosts where each path belongs to another user."""

SIGNATURE_HOSTS = _names("aka.ms go.microsoft.com www.avast.com www.avg.com mail.onelink.me")
"""What mail programs and virus scanners link to under everyone's mail."""

SHORTENERS = _names("""
    bit.ly bitly.com bit.do t.co tinyurl.com goo.gl ow.ly is.gd v.gd buff.ly rebrand.ly cutt.ly
    cutt.us rb.gy t.ly tiny.cc shorturl.at s.id lnkd.in clck.ru u.to x.co qrco.de q-r.to me-qr.com
    shorte.st adf.ly ouo.io bl.ink short.gy tny.im t2m.io urlz.fr surl.li n9.cl lc.cx did.li
    linktr.ee t.cn dwz.cn url.cn soo.gd 2ly.link snip.ly shorter.me encurtador.com.br abre.ai
""")

OPEN_HOSTS = _names("""
    storage.googleapis.com firebasestorage.googleapis.com storage.cloud.google.com
    script.google.com sites.google.com ipfs.io cloudflare-ipfs.com dweb.link telegra.ph
    weebly.com glitch.me onmicrosoft.com backblazeb2.com 000webhostapp.com page.link
""")
"""Hosts and domains that serve anyone's pages, and that the suffix list does not mark."""

PICTURE_HOSTS = _names("""
    imgur.com ibb.co postimg.cc imgbox.com zupimages.net servimg.com twimg.com discordapp.com
    discordapp.net pinimg.com wikimedia.org top4top.io gyazo.com freeimage.host iili.io
""")
"""Where a sender with no site of its own keeps or borrows its pictures."""

CHEAP_ENDINGS = _names("""
    xyz top click shop site online club icu cfd sbs buzz cyou bond monster quest rest fun space
    website store live life world today work win bid loan date stream download racing review party
    trade men gdn tk ml ga cf gq pw su cam lol mom lat beauty hair skin makeup autos boats homes
    motorcycles yachts pics uno best vip ink wang asia za.com sa.com ru.com my.id biz.id
""")

BRANDS = _names("""
    paypal amazon apple icloud itunes microsoft onedrive sharepoint netflix disney spotify hulu
    facebook instagram whatsapp linkedin docusign dropbox wetransfer adobe dhl fedex ups usps dpd
    gls evri correios correos postnl colissimo chronopost mcafee norton coinbase binance metamask
    ledger trezor kraken ripple opensea trustwallet blockchain wellsfargo citibank hsbc barclays
    santander bradesco itau itaú caixa livelo sparkasse volksbank commerzbank postbank rabobank
    mastercard amex irs hmrc walmart costco lowes kohls walgreens cvs lidl aldi edeka rewe ikea
    decathlon mediamarkt temu shein ebay alibaba rakuten smbc cpanel webmail
""")
"""Names that phishing often borrows."""

RISKY_FILES = _names("""
    exe scr com pif bat cmd js jse vbs vbe wsf hta jar lnk msi ps1 cpl reg chm apk iso img vhd
    docm xlsm pptm xll one htm html shtml xhtml svg ace arj cab rar 7z lzh r00 r01
""")
