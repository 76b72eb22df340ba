"""Messages for the tests of learning. The text is model-written."""

import random
from email.message import EmailMessage

PITCH = """Hello {name},

Following our chat at the garden club I have put the seedling rota on {link} so that you can
pick a weekend. We have {number} trays of leeks and runner beans to water, and the greenhouse key
hangs behind the blue shed door as usual. Let me know which Saturday suits you and I will tell
the others.

Thanks, Marta
"""
PRIZE = """Dear {name},

CONGRATULATIONS!!! You have won ${number},000,000 in our international lottery. To claim your prize
send your full name, bank account and a processing fee immediately. Click {link} now! This offer
is 100% guaranteed and strictly confidential. Act now, your winning funds expire in 24 hours!!!
"""
NOTICE = (
    "This message and its attachments are meant for the named recipient alone and may hold "
    "privileged information. If it has reached you by mistake, tell the sender and delete every "
    "copy. The company accepts no liability for viruses, nor for opinions that are the author's."
)


def letter(text, subject="A note", sender="marta@example.org", message_id="1"):
    message = EmailMessage()
    message["From"] = sender
    message["To"] = "bob@example.test"
    message["Subject"] = subject
    message["Date"] = "Fri, 01 Jan 2027 10:00:00 +0000"
    message["Message-ID"] = f"<{message_id}@example.org>"
    message.set_content(text)
    return message.as_bytes()


def copy_of(template, variant, **fields):
    """The same text with another name, link and number for each `variant`."""
    name = ("Bob", "Alice Jones", "Mr Carl van Dijk")[variant % 3]
    link = f"https://site{variant}.example.org/{variant * 7919}"
    text = template.format(name=name, link=link, number=7 ** (variant % 5 + 1))
    return letter(text, message_id=f"copy{variant}", **fields)


def missed(variant=0):
    """Reads as wanted mail, so only a correction can have it tagged."""
    return copy_of(PITCH, variant, subject="Seedling rota")


def flagged(variant=0, sender="claims@lottery.invalid"):
    """Reads as spam, so only a correction can clear it."""
    return copy_of(PRIZE, variant, subject="YOU HAVE WON!!!", sender=sender)


def chatter(seed, text=PITCH):
    """One of many messages that are no copies of each other."""
    choices = random.Random(seed).choices
    words = text.split()
    return letter(" ".join(choices(words, k=60)), " ".join(choices(words, k=3)), message_id=seed)


def campaign(seed, variant=0, footer=""):
    """Each seed has its own sender and words. Its variants are alike, yet no near copies."""
    chance = random.Random(seed)
    words = ["".join(chance.choices("aeiolmnrst", k=6)) for _ in range(120)]
    random.Random(variant).shuffle(words)
    text, sender = f"{' '.join(words)}\n{footer}", f"news@sender{seed}.example"
    return letter(text, " ".join(words[:3]), sender, f"{seed}.{variant}")
