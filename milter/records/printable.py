"""Text from mail, made safe for a terminal or a report."""


def printable(text: str) -> str:
    """One line of `text` with nothing that a terminal would obey or could not encode."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else " " if c.isspace() else "\ufffd" for c in text)
