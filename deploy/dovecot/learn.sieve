# A user has put a message into a folder. Into a spam folder teaches spam, and out of one, wanted.
require ["copy", "environment", "imapsieve", "regex", "special-use", "variables",
    "vnd.dovecot.imapsieve", "vnd.dovecot.pipe"];

# Many mail programs ignore the server's \Junk and \Trash marks, and make folders of their own.
# :lower changes only ASCII letters, so write the others as the mail program does.
set :lower "junk_names" "
    |Junk|Spam|Junk Mail|JunkMail|Junk Email|Junk E-mail|Junk-E-Mail|Bulk Mail|Spamverdacht|
    |Courrier indésirable|Indésirables|Pourriel|Pourriels|Correo no deseado|Posta indesiderata|
    |Lixo Eletrônico|Lixo Eletrónico|Ongewenste e-mail|Skräppost|Uønsket mail|Uønsket e-post|
    |Søppelpost|Roskaposti|Wiadomości-śmieci|Nevyžádaná pošta|Levélszemét|Gereksiz E-posta|
    |Ανεπιθύμητα|Спам|Нежелательная почта|Небажана пошта|垃圾邮件|垃圾郵件|迷惑メール|정크 메일|";
set :lower "trash_names" "
    |Trash|Bin|Papierkorb|Gelöscht|Gelöschte Elemente|Gelöschte Objekte|Corbeille|
    |Éléments supprimés|Papelera|Elementos eliminados|Paperera|Cestino|Posta eliminata|Lixeira|
    |Lixo|Itens Excluídos|Itens Eliminados|Prullenbak|Prullenmand|Verwijderde items|Papperskorg|
    |Papperskorgen|Borttaget|Papirkurv|Slettet post|Slettede elementer|Roskakori|Poistetut|Kosz|
    |Elementy usunięte|Koš|Kôš|Odstraněná pošta|Kuka|Törölt elemek|Coș de gunoi|Çöp Kutusu|
    |Silinmiş Öğeler|Κάδος|Корзина|Удаленные|Удалённые|Кошик|Кошче|אשפה|المهملات|ถังขยะ|Thùng rác|
    |已删除|已删除邮件|垃圾箱|垃圾桶|废纸篓|刪除的郵件|ゴミ箱|ごみ箱|削除済みアイテム|휴지통|지운 편지함|";

# Some servers keep every folder below INBOX.
if environment :regex "imap.mailbox" "^(INBOX[./])?(.*)" {
    set "to" "${0}";
    set :lower "to_name" "${2}";
}
set "from_junk" "no";
# An uploaded message comes from no folder, and Dovecot 2.3 crashes if asked which.
if environment :is "imap.cause" "COPY" {
    if environment :regex "vnd.dovecot.mailbox-from" "^(INBOX[./])?(.*)" {
        set :lower "name" "${2}";
        if anyof (specialuse_exists "${0}" "\\Junk", string :contains "${junk_names}" "|${name}|") {
            set "from_junk" "yes";
        }
    }
}

if anyof (specialuse_exists "${to}" "\\Junk", string :contains "${junk_names}" "|${to_name}|") {
    if string :is "${from_junk}" "no" {
        pipe :copy :try "postsift-learn" ["spam"];
    }
    stop;
}
if string :is "${from_junk}" "no" {
    stop;
}

# Deleting spam does not make it wanted. Nor does filing it under Trash/Old or "Spam reports".
if specialuse_exists "${to}" "\\Trash" {
    stop;
}
if string :regex "${to_name}" "^([^./]*)(.*[./])?(.*)" {
    if string :contains ["${junk_names}", "${trash_names}"] ["|${1}|", "|${3}|"] {
        stop;
    }
}
if allof (
    string :regex "${to_name}" [
        "(^|[^a-z])(learn|missed|is)?(spam|junk|phish|phishing|scam|virus|quarantine)s?($|[^a-z])",
        "(^|[^a-z])(trash|trashcan|deleted|expunged|spambox|junkbox)($|[^a-z])"
    ],
    not string :regex "${to_name}" "(^|[^a-z])(not|non|no|kein).(spam|junk)"
) {
    stop;
}
pipe :copy :try "postsift-learn" ["ham"];
