"""`postsift block`: senders whose mail is always spam."""

from milter.cli.list_commands import list_group

block = list_group(
    "block", "Block senders. Their mail scores 100, and is tagged, kept or refused accordingly."
)
