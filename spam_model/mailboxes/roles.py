"""What the name of a folder or of a Gmail label says about the mail in it."""

import re
import unicodedata
from collections.abc import Iterable
from enum import IntEnum
from functools import cache, lru_cache


class Role(IntEnum):
    """Of several that apply, the highest holds: INBOX.Junk is junk, and Trash/Junk is deleted."""

    OTHER = 0
    """A user's own folder, or an archive."""
    INBOX = 1
    SUSPECT = 2
    """Named like "Spam reports": too doubtful for ham, and no proof of spam."""
    JUNK = 3
    SENT = 4
    NEITHER = 5
    """Deleted or unfinished mail, and what is not mail at all."""


_NAMES = {
    Role.INBOX: """inbox, ham, not spam, non spam, nonspam, notspam, not junk, posteingang,
        boîte de réception, bandeja de entrada, recibidos, posta in arrivo, caixa de entrada,
        postvak in, inkorg, inkorgen, indbakke, innboks, saapuneet, odebrane, doručená pošta,
        beérkezett üzenetek, gelen kutusu, εισερχόμενα, входящие, вхідні, 收件箱, 收件匣,
        受信トレイ, 받은편지함""",
    Role.JUNK: """junk, spam, spams, junk mail, junkmail, junk email, junk e-mail, bulk mail,
        spamverdacht, unerwünscht, indésirables, indésirable, courrier indésirable,
        courriers indésirables, éléments indésirables, pourriel, pourriels, correo no deseado,
        no deseado, no deseados, correo basura, correu brossa, posta indesiderata, indesiderata,
        lixo eletrônico, lixo eletrónico, lixo electrónico, e-mail de lixo, ongewenst,
        ongewenste e-mail, ongewenste mail, ongewenste berichten, skräppost, skräp,
        uønsket mail, uønsket e-mail, uønsket post, uønsket e-post, søppelpost, nettsøppel,
        ruslpóstur, roskaposti, rämpspost, mēstules, nevēlamais e-pasts, šlamštas, brukalas,
        wiadomości-śmieci, niechciane, nevyžádaná pošta, nevyžádaná, nevyžiadaná pošta,
        levélszemét, neželena pošta, vsiljena pošta, neželjena pošta, bezvrijedna e-pošta,
        e-mail nedorit, mesaje nedorite, istenmeyen, istenmeyen e-posta, istenmeyen posta,
        gereksiz, gereksiz e-posta, önemsiz e-posta, ανεπιθύμητα, ανεπιθύμητη αλληλογραφία,
        спам, нежелательная почта, небажана пошта, нежелана поща, непожељно, ספאם, דואר זבל,
        الرسائل غير المرغوب فيها, البريد غير الهام, البريد العشوائي, هرزنامه, स्पैम, স্প্যাম,
        สแปม, จดหมายขยะ, อีเมลขยะ, thư rác, email sampah, 垃圾邮件, 垃圾郵件, 垃圾信件,
        迷惑メール, スパム, 스팸, 스팸함, 스팸메일함, 스팸편지함, 정크 메일""",
    Role.SENT: """sent, sent items, sent mail, sent messages, sentmail, gesendet,
        gesendete elemente, gesendete objekte, envoyés, envoyé, éléments envoyés, messages envoyés,
        enviados, enviadas, enviado, elementos enviados, itens enviados, enviats, inviata, inviati,
        posta inviata, verzonden, verzonden items, verzonden berichten, skickat, skickade, sendt,
        sendt post, sendte elementer, lähetetyt, wysłane, elementy wysłane, odeslané,
        odeslaná pošta, odoslané, elküldött, elküldött elemek, elküldött levelek, trimise,
        gönderilmiş öğeler, gönderilmiş postalar, gönderilenler, gönderildi, απεσταλμένα,
        отправленные, надіслані, изпратени, נשלח, דואר יוצא, البريد المرسل, ส่งแล้ว, đã gửi,
        terkirim, 已发送, 已发送邮件, 已发邮件, 寄件備份, 送信済み, 送信済みメール,
        送信済みアイテム, 보낸편지함""",
    Role.NEITHER: """trash, bin, deleted, deleted items, deleted messages, expunged, papierkorb,
        gelöscht, gelöschte elemente, gelöschte objekte, corbeille, éléments supprimés, papelera,
        elementos eliminados, paperera, cestino, posta eliminata, lixeira, lixo, caixote do lixo,
        itens excluídos, itens eliminados, prullenbak, prullenmand, verwijderde items,
        papperskorg, papperskorgen, borttaget, papirkurv, slettet post, slettede elementer,
        roskakori, poistetut, kosz, elementy usunięte, koš, kôš, odstraněná pošta, kuka,
        törölt elemek, coș de gunoi, çöp kutusu, çöp, silinmiş öğeler, κάδος απορριμμάτων, κάδος,
        корзина, удаленные, кошик, кошче, אשפה, المهملات, ट्रैश, ถังขยะ, thùng rác, sampah,
        已删除, 已删除邮件, 垃圾箱, 垃圾桶, 废纸篓, 回收站, 刪除的郵件, ゴミ箱, ごみ箱,
        削除済みアイテム, 휴지통, 지운 편지함,

        drafts, draft, entwürfe, entwurf, brouillons, brouillon, borradores, borrador,
        esborranys, bozze, bozza, rascunhos, rascunho, concepten, utkast, kladder, luonnokset,
        kopie robocze, wersje robocze, robocze, koncepty, piszkozatok, ciorne, taslaklar,
        πρόχειρα, черновики, чернетки, чернови, טיוטות, المسودات, ร่างจดหมาย, thư nháp, draf,
        草稿, 草稿箱, 下書き, 임시보관함,

        outbox, unsent messages, postausgang, boîte d'envoi, bandeja de salida, posta in uscita,
        исходящие, 发件箱, templates, vorlagen, modèles, plantillas, chat, chats, tchat, чат,
        чаты, czat, チャット, 聊天, 채팅, notes, notizen, calendar, contacts, tasks, journal""",
}
# OfflineIMAP joins the two levels with a dot.
_BELOW_GMAIL = re.compile(r"\[(?:Gmail|Google ?Mail)\][./](.+)")
_SUSPECT = re.compile(
    r"(?<![a-z])(?<!not.)(?<!non.)(?<!no.)(?<!kein.)"
    r"(?:learn|missed|is)?(?:spam|junk|phish|phishing|scam|virus|quarantine|спам)s?(?![a-z])"
)


def role_of(names: Iterable[str]) -> Role:
    """The role of mail that lies under all of these folder names, from the top down."""
    path = list(names)
    role = max(map(_role_of_name, path), default=Role.OTHER)
    if not (below := _BELOW_GMAIL.search("/".join(path))):
        return role
    # But for Spam, what Gmail keeps there is deleted, sent, or a view such as All Mail or
    # Important, which mixes sent mail with the rest. Their names are in the user's language.
    role = max(role, _role_of_name(below[1]))
    return role if role >= Role.JUNK else Role.NEITHER


def gmail_role(labels: str) -> Role:
    """The role given by the value of X-Gmail-Labels."""
    if "=?" in labels:
        from email.headerregistry import HeaderRegistry

        labels = str(HeaderRegistry()("X-Gmail-Labels", labels))
    # A label that holds a comma is quoted. Mail programs make labels such as [Imap]/Trash.
    return max(map(_role_of_name, re.findall(r'"[^"]*"|[^,/]+', labels)), default=Role.OTHER)


@lru_cache(maxsize=4096)
def _role_of_name(name: str) -> Role:
    if "&" in name:
        name = _from_modified_utf7(name)
    doubt = Role.SUSPECT if _SUSPECT.search(name.casefold()) else Role.OTHER
    return _roles().get(_folded(name), doubt)


def _from_modified_utf7(name: str) -> str:
    """IMAP servers keep folder names in this form on disk too (RFC 3501, 5.1.3)."""
    from imapclient import imap_utf7

    try:
        return imap_utf7.decode(name.encode())
    except ValueError:
        return name


@cache
def _roles() -> dict[str, Role]:
    return {_folded(name): role for role, names in _NAMES.items() for name in names.split(",")}


def _folded(name: str) -> str:
    """Letters and digits alone, so that case, accents, spaces and hyphens make no difference."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name.casefold())))
