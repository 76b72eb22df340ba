"""`postsift allow`: senders whose mail always passes."""

from milter.cli.list_commands import list_group

allow = list_group(
    "allow",
    "Let senders through. An address or a domain counts only where SPF or DKIM bears it out.",
)
