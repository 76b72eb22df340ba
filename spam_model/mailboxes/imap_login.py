"""Logs in to an IMAP server with a password, or says what stands in the way."""

import re

from imapclient import IMAPClient
from imapclient.exceptions import LoginError

_USE_A_COPY = "postsift has no OAuth, so copy the mail with Thunderbird and name that folder"


def log_in(client: IMAPClient, user: str, password: str) -> str | None:
    """None on success. Otherwise the cause and the fix, in one line that never has the password."""
    offers_oauth = any(map(client.has_capability, ("AUTH=XOAUTH2", "AUTH=OAUTHBEARER")))
    has_login_command = not client.has_capability("LOGINDISABLED")
    try:
        # The LOGIN command carries only ASCII. imaplib quotes its password, but not its user.
        if has_login_command and (user + password).isascii():
            client.login('"' + re.sub(r'["\\]', r"\\\g<0>", user) + '"', password)
        elif client.has_capability("AUTH=PLAIN"):
            client.plain_login(user, password)
        elif has_login_command:
            return "the server takes only ASCII in a user and a password"
        else:
            return f"the server allows no login with a password; {_USE_A_COPY}"
    except LoginError as error:
        # Microsoft's own servers offer password logins, and then refuse every one.
        if offers_oauth and b"Microsoft Exchange" in client.welcome:
            return f"Microsoft 365 and Outlook.com allow no login with a password; {_USE_A_COPY}"
        return _refusal(str(error), password, offers_oauth)
    return None


def _refusal(reply: str, password: str, offers_oauth: bool) -> str:
    reply = re.sub(r"""^b(['"])(.*)\1$""", r"\2", reply)  # imaplib shows bytes as Python does
    # A server may repeat a command that it does not understand.
    repeats_password = any(part in reply for part in re.findall(r"\w{3,}", password) or [password])
    refused = "login refused" if repeats_password else f"login refused with {reply!r}"
    code = re.match(r"\[([A-Z]+)", reply)  # RFC 5530
    if code and code[1] != "AUTHENTICATIONFAILED":
        return f"{refused}; " + (
            "try again later" if code[1] == "UNAVAILABLE" else "mend that on the server"
        )
    app_password = ", and whether the server wants an app password" if offers_oauth else ""
    return f"{refused}; check the user and password{app_password}"
