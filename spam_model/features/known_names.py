"""What is common knowledge about mail services, link shorteners, hosting and file types."""


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


FREE_MAIL_DOMAINS = names("""
    gmail.com googlemail.com ymail.com rocketmail.com myyahoo.com msn.com aim.com icloud.com me.com
    mac.com web.de mail.de email.de emailn.de t-online.de freenet.de mail.com email.com mail.ru
    inbox.ru list.ru bk.ru internet.ru ya.ru rambler.ru mail.ua i.ua ukr.net inbox.lv mail.ee
    proton.me pm.me tutanota.com tutanota.de tutamail.com tuta.io tuta.com zoho.com qq.com
    foxmail.com 163.com 126.com 139.com 189.cn yeah.net sina.com sina.cn sohu.com aliyun.com
    naver.com daum.net hanmail.net nate.com libero.it virgilio.it email.it laposte.net seznam.cz
    email.cz wp.pl o2.pl tlen.pl onet.pl onet.eu op.pl interia.pl interia.eu rediffmail.com
    bol.com.br uol.com.br abv.bg freemail.hu citromail.hu mynet.com usa.com consultant.com
    financier.com accountant.com lawyer.com diplomats.com dr.com engineer.com europe.com asia.com
    post.com myself.com writeme.com cheerful.com
""")
"""Domains where anyone can have an address."""

FREE_MAIL_CHAINS = names("yahoo hotmail outlook live aol gmx yandex protonmail zohomail")
"""The first label of the services that have such a domain in many countries."""

FREE_MAIL = FREE_MAIL_CHAINS | {domain.partition(".")[0] for domain in FREE_MAIL_DOMAINS}
"""The first labels of both. Other domains have them too, as usa.gov does."""

ACCESS_PROVIDERS = names("""
    comcast verizon att sbcglobal bellsouth cox charter earthlink optonline frontier centurylink
    btinternet virginmedia talktalk ntlworld sky orange wanadoo free sfr neuf bbox alice tim tiscali
    telefonica terra ziggo kpnmail planet xs4all telenet skynet bluewin arcor bigpond optusnet xtra
    shaw rogers sympatico telus videotron telia online ukr abv centrum sapo fastmail posteo mailbox
    hey duck
""")
"""The first labels of the providers whose customers get an address."""

ALIAS_SERVICES = names("""
    simplelogin.co simplelogin.com simplelogin.io simplelogin.fr slmail.me slmails.com aleeas.com
    8alias.com passmail.net passmail.com passinbox.com passfwd.com duck.com anonaddy.com
    anonaddy.me addy.io addymail.com mozmail.com firefox.com appleid.com icloud.com 33mail.com
""")
"""They forward to their user from an address of their own, which spells out the author's."""

MAILING_SERVICES = names("""
    sendgrid.net amazonses.com awstrack.me list-manage.com mailchi.mp mailchimpapp.net mcsv.net
    mcdlv.net rsgsv.net mandrillapp.com mailgun.org mailgun.net sparkpostmail.com pstmrk.it
    mtasv.net klclick.com klclick1.com klclick2.com klclick3.com klaviyomail.com kmail-lists.com
    exacttarget.com exct.net pardot.com salesforce.com rs6.net ccsend.com constantcontact.com
    createsend.com createsend1.com cmail1.com cmail2.com cmail19.com cmail20.com hubspotlinks.com
    hubspotemail.net hs-sites.com hs-send.com mjt.lu mailjet.com sendibt2.com sendibt3.com
    sendibm1.com sendibm3.com brevosend.com brevo.com mlsend.com mlsend2.com mailerlite.com
    convertkit-mail.com convertkit-mail2.com kit-mail3.com aweber.com getresponse.com acemlna.com
    acemlnb.com acemlnc.com activehosted.com emlnk.com customeriomail.com intercom-mail.com
    intercom-clicks.com iterable.com braze.com emarsys.net dotdigital-email.com sailthru.com
    eloqua.com en25.com mktomail.com rsys2.net omnisend.com soundestlink.com cleverreach.com
    crsend.com rapidmail.de emailsys1a.net e2ma.net icptrack.com beehiiv.com substack.com
    govdelivery.com ngpvan.com everyaction.com actionnetwork.org shopify.com shopifyemail.com
    squarespace.com squarespace.info squarespace-mail.com wix.com wixforms.com wixemails.com
    wix-forms.com ascendbywix.com formspree.io jotform.com typeform.com wufoo.com webflow.com
    netlify.com zendesk.com freshdesk.com eventbrite.com calendly.com squareup.com stripe.com
    intuit.com xero.com surveymonkeyuser.com qualtrics.com qemailserver.com medallia.com
    trustpilot.com trustpilotmail.com bazaarvoice.com narvar.com aftership.com myworkday.com
    greenhouse.io lever.co icims.com wordpress.com
""")
"""They send in their customers' names, or count the clicks on their customers' links."""

PLATFORMS = names("""
    google.com microsoft.com office.com live.com sharepoint.com amazonaws.com windows.net
    dropbox.com box.com notion.so zendesk.com freshdesk.com atlassian.net force.com wordpress.com
    substack.com sendgrid.net list-manage.com typeform.com jotform.com
""")
"""Domains with their owner's pages on some hosts, and strangers' pages on others."""

USER_PAGES = names("""
    docs.google.com drive.google.com forms.gle forms.office.com forms.microsoft.com 1drv.ms
    onedrive.live.com dropbox.com app.box.com notion.so we.tl wetransfer.com t.me wa.me
""")
"""Hosts where each path belongs to another user."""

SIGNATURE_HOSTS = names("aka.ms go.microsoft.com www.avast.com www.avg.com mail.onelink.me")
"""What mail programs and virus scanners link to under everyone's mail."""

SHORTENERS = names("""
    bit.ly bitly.com bit.do t.co tinyurl.com goo.gl ow.ly is.gd v.gd buff.ly rebrand.ly cutt.ly
    cutt.us rb.gy t.ly tiny.cc shorturl.at s.id lnkd.in clck.ru u.to x.co qrco.de q-r.to me-qr.com
    shorte.st adf.ly ouo.io bl.ink short.gy tny.im t2m.io urlz.fr surl.li n9.cl lc.cx did.li
    linktr.ee t.cn dwz.cn url.cn soo.gd 2ly.link snip.ly shorter.me encurtador.com.br abre.ai
    reurl.cc goo.su vk.cc x.gd tiny.one shorturl.asia urlz.de ln.run qr.codes qrs.ly taplink.cc
""")

OPEN_HOSTS = names("""
    storage.googleapis.com firebasestorage.googleapis.com storage.cloud.google.com
    script.google.com sites.google.com ipfs.io cloudflare-ipfs.com dweb.link telegra.ph
    weebly.com glitch.me onmicrosoft.com backblazeb2.com 000webhostapp.com page.link
    weeblysite.com godaddysites.com mystrikingly.com jimdosite.com my.canva.site w3s.link
""")
"""Hosts and domains that serve anyone's pages, and that the suffix list does not mark."""

FREE_HOSTING = names("""
    pages.dev workers.dev r2.dev trycloudflare.com web.app firebaseapp.com appspot.com run.app
    cloudfunctions.net googleapis.com blogspot.com translate.goog github.io gitlab.io netlify.app
    vercel.app herokuapp.com onrender.com fly.dev replit.app replit.dev repl.co surge.sh webflow.io
    wixsite.com framer.app notion.site square.site amazonaws.com amplifyapp.com cloudfront.net
    azurewebsites.net azurestaticapps.net azureedge.net azurefd.net azure.com windows.net
    digitaloceanspaces.com ondigitalocean.app linodeobjects.com ngrok.io ngrok.app ngrok-free.app
    duckdns.org ddns.net hopto.org zapto.org
""")
"""The suffix list's best-known services. No From address makes their users' pages its own."""

VETTED_HOSTS = names("""
    synology.me diskstation.me myds.me quickconnect.to myqnapcloud.com myfritz.net nabu.casa
    maps.app.goo.gl photos.app.goo.gl myshopify.com readthedocs.io azurewebsites.us
    usgovcloudapp.net
""")
"""Shared, but paid for, bound to a device at home, restricted to governments, or good for one kind
of page only."""

SERVICE_LABELS = names("""
    www lists list mail bugs bugzilla git gitlab cgit svn wiki docs blog forum forums people
    download downloads status support help api static
""")
"""The names that a domain's owner keeps for itself when it hands out others."""

PICTURE_HOSTS = names("""
    imgur.com ibb.co postimg.cc imgbox.com zupimages.net servimg.com twimg.com discordapp.com
    discordapp.net pinimg.com wikimedia.org top4top.io gyazo.com freeimage.host iili.io
""")
"""Where a sender with no site of its own keeps or borrows its pictures."""

THROWAWAY_ENDINGS = names("""
    top click icu cfd sbs buzz cyou bond monster quest rest win bid loan date stream download
    racing review party men gdn tk ml ga cf gq cam lol mom lat hair skin makeup autos boats
    motorcycles yachts pics uno wang za.com sa.com ru.com my.id biz.id
""")

CHEAP_ENDINGS = THROWAWAY_ENDINGS | names("""
    xyz shop site online club fun space website store live life world today work trade pw su beauty
    homes best vip ink asia
""")
"""The others are much abused too, but small shops and clubs do use them."""

RISKY_FILES = names("""
    exe scr com pif bat cmd js jse vbs vbe wsf hta jar lnk msi ps1 cpl reg chm apk iso img vhd
    docm xlsm pptm xll one htm html shtml xhtml svg ace arj cab rar 7z lzh r00 r01
""")
