# A user has put a message into Junk.
require ["vnd.dovecot.pipe", "copy", "environment", "imapsieve", "variables"];

if environment :matches "imap.user" "*" {
    pipe :copy :try "postsift-learn" ["spam", "${1}"];
}
