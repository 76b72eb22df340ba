# A user has taken a message out of Junk.
require ["vnd.dovecot.pipe", "copy", "environment", "imapsieve", "variables"];

# Deleting spam, or filing it as spam elsewhere, does not make it wanted. Add any other names
# that your users' mail programs give to these folders.
if environment :matches "imap.mailbox" [
    "*Trash*", "*Deleted*", "Bin", "*Papierkorb*", "*Gelöscht*", "*Corbeille*", "*supprimés*",
    "*Papelera*", "*eliminad*", "*Cestino*", "*Lixeira*", "*Prullenbak*", "*Verwijderde*", "Kosz",
    "*Корзина*", "*Удаленные*", "*已删除*", "*ゴミ箱*", "*Junk*", "*Spam*"
] {
    stop;
}

if environment :matches "imap.user" "*" {
    pipe :copy :try "postsift-learn" ["ham", "${1}"];
}
