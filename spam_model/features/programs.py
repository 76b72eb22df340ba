"""Whether a message carries something that runs. A stolen account sends those to its contacts."""

from spam_model.features.known_names import RISKY_FILES, names
from spam_model.reading.documents.kinds import suffix_of
from spam_model.reading.mail import Mail

_PAGES_AND_ARCHIVES = names("htm html shtml xhtml svg rar 7z r00 r01")
_SUFFIXES = (RISKY_FILES - _PAGES_AND_ARCHIVES) | names("""
    dll msc msp msix appx vb wsh vhdx xla xlam xlsb dotm ppam sh py pyw command url pkg dmg
""")
_TYPES = names("""
    application/x-msdownload application/x-dosexec application/x-msdos-program application/x-msi
    application/x-executable application/vnd.microsoft.portable-executable application/hta
""")


def carries_program(mail: Mail) -> bool:
    """Going by names and types, those within a zip too. Macros and disk images count."""
    return any(
        kind in _TYPES or ("." in name and suffix_of(name) in _SUFFIXES)
        for name, kind in mail.attachments
    )
