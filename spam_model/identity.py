"""When two copies are the same message."""

from hashlib import blake2b

from spam_model.reading.mail import Mail

KEY_BYTES = 16


def message_key(mail: Mail) -> bytes:
    """A digest that delivery leaves alone: added headers, line ends and mbox quoting play no part.

    The sender chooses the Message-ID, so it counts only together with the content. Otherwise
    any text could borrow the identity of a wanted message.
    """
    message_id = mail.headers.get("message-id", [""])[0]
    names = [name for name, _ in mail.attachments]
    fields = [message_id, mail.sender, mail.subject, mail.text, *mail.links, *mail.images, *names]
    content = "\0".join(fields).encode(errors="replace").translate(None, b" \t\r\n>")
    return blake2b(content, digest_size=KEY_BYTES).digest()
