# At delivery, file what postsift has tagged, unless the user's own script has filed it.
require ["fileinto", "mailbox"];

if header :is "X-Spam-Flag" "YES" {
    fileinto :create "Junk";
}
