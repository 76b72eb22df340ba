"""The four ways to sit with Postfix. Their lines are the files in deploy/postfix."""

from pathlib import Path

from milter.admin import deploy_folder
from milter.config.loader import DEFAULT_CONFIG

SETUPS = {
    "milter": "Postfix asks postsift about each message. Recommended.",
    "front": "postsift takes port 25 and relays to Postfix.",
    "before-queue": "Postfix passes each message through postsift before it accepts it.",
    "after-queue": "Postfix queues each message, then passes it through postsift. Only tags.",
}
DESTINATIONS = {
    "postsift.toml": DEFAULT_CONFIG,
    "main.cf": Path("/etc/postfix/main.cf"),
    "master.cf": Path("/etc/postfix/master.cf"),
}
SUGGESTIONS = """\
# Mail that forges your own domains is tagged:
#   local_domains = ["example.org"]
# DNS lists catch more spam. They learn each client and domain, and have terms of use:
#   dns_lists = "recommended"
# If a gateway or a backup MX passes mail on to this server:
#   trusted_relays = ["192.0.2.25"]
"""


def setup_files(setup: str) -> dict[str, str]:
    """The lines to add to each file that this set-up needs, by the file's name."""
    paths = [deploy_folder("postfix") / setup / name for name in DESTINATIONS]
    return {path.name: path.read_text(encoding="utf-8") for path in paths if path.exists()}


def instructions(setup: str) -> str:
    """Every line that is not for pasting is a comment, in all three kinds of file."""
    restarts = ["systemctl restart postsift", "postfix reload"]
    if setup == "front":
        restarts = ["systemctl restart postfix", "systemctl restart postsift"]  # frees port 25
    blocks = [
        f"# {setup}: {SETUPS[setup]}\n",
        *(f"# ---- {DESTINATIONS[name]}\n{text}" for name, text in setup_files(setup).items()),
        f"# ---- Worth adding to {DEFAULT_CONFIG}: see docs/senders.md\n{SUGGESTIONS}",
        "# ---- Then run\n" + "".join(f"#   {line}\n" for line in [*restarts, "postsift doctor"]),
    ]
    return "\n".join(blocks)
