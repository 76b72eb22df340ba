# At delivery, before any other script, replace the verdict from SMTP with this mailbox's own.
require "vnd.dovecot.filter";

# As a test, a filter that fails leaves the message as it was, and the other scripts still run.
if allof (exists "X-Postsift-Id", filter "postsift-verdict") {
}
