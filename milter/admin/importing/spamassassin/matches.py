"""The test of one header, body, uri or mimeheader rule, as conditions. Raises Unconvertible."""

import re

from milter.admin.importing import fields
from milter.admin.importing.conditions import Clause, Match, Unconvertible, exact, narrower, negated
from milter.admin.importing.patterns import Pattern, from_delimited
from milter.admin.importing.spamassassin.definitions import Definition

_COMPARISON = re.compile(r"([\w.-]+)((?::\w*)*)\s*([=!])~\s*(.+)", re.ASCII)
_MADE_UP = re.compile(r"ALL(?:-\w+)?|(?i:X-Spam-Relays-.*|X-Relay-Countries.*|X-ASN.*|X-Languages)")
_REPEATED = re.compile(r"(?:x-)?received.*|.*authentication-results|dkim-signature", re.I)
_ONE_ADDRESS = re.compile(r"\^?[^|]*@(?:[\w-]+\\\.)+[\w-]+\$")
_LINKS = "Only links count, and not the addresses of pictures."


def match_of(rule: Definition) -> Match:
    if re.match(r"(?:rbl)?eval:", rule.test):
        raise Unconvertible("it calls SpamAssassin's own code")
    if rule.has_tags or "%{" in rule.test:
        raise Unconvertible("its pattern has tags that SpamAssassin fills in")
    if rule.kind == "header":
        return _header(rule.test)
    if rule.kind == "body":
        return _body(from_delimited(rule.test), "nosubject" not in rule.flags)
    if rule.kind == "uri":
        return narrower("link", fields.on_host(from_delimited(rule.test)).narrow(), remark=_LINKS)
    if rule.kind == "mimeheader":
        return _mime_header(rule.test)
    if rule.kind in ("rawbody", "full"):
        raise Unconvertible("rules see the visible text, and not a message's source")
    raise Unconvertible("postsift has no such kind of rule")


def _header(test: str) -> Match:
    if exists := re.fullmatch(r"exists:([\w.-]+):?", test, re.ASCII):
        if _MADE_UP.fullmatch(exists[1]) or exists[1] in ("ToCc", "EnvelopeFrom", "MESSAGEID"):
            raise Unconvertible(f"{exists[1]} is no real header")
        return exact(f"header.{exists[1]}", "")
    if not (parts := _COMPARISON.fullmatch(test)):
        raise Unconvertible("expected a test such as Subject =~ /offer/i")
    name, modifiers, sign, written = parts.groups()
    if _MADE_UP.fullmatch(name):
        raise Unconvertible(f"{name} is no real header, and a rule names the header that it is for")
    if "[if-unset:" in written:
        raise Unconvertible("a rule has no stand-in for a missing header")
    match = _header_match(name, modifiers.strip(":"), from_delimited(written))
    return negated(match) if sign == "!" else match


def _header_match(name: str, modifier: str, pattern: Pattern) -> Match:
    if modifier not in ("", "addr", "name"):
        raise Unconvertible(f"rules see a header decoded and whole, and have no :{modifier}")
    if _REPEATED.fullmatch(name) and {"^", "$"} & set(pattern.tokens) and not pattern.by_line:
        raise Unconvertible(f"its ^ or $ meant one {name} header, and postsift would try each")
    if name == "EnvelopeFrom" and modifier != "name":
        return exact("sender", pattern.narrow())
    if (name.lower(), modifier) == ("from", "addr") and _ONE_ADDRESS.fullmatch(pattern.narrow()):
        return exact("from", pattern.narrow())  # the form that can prove a sender
    if modifier:
        part = fields.ADDRESS if modifier == "addr" else fields.DISPLAY_NAME
        pattern = fields.within(pattern, part)
    text = pattern.narrow()
    if name == "ToCc":
        neither = tuple(Clause(f"header.{each}", (text,), True) for each in ("To", "Cc"))
        return narrower("header.To", text, remark="Cc is left out.")._replace(opposite=neither)
    return exact(fields.header_key("Message-Id" if name == "MESSAGEID" else name), text)


def _body(pattern: Pattern, has_subject: bool) -> Match:
    fitted = fields.in_text(pattern)
    text = fitted.narrow()
    if {"^", "$"} & set(fitted.tokens):
        return narrower("text", text, remark="^ and $ now mean the whole text, not a paragraph.")
    if set(fitted.tokens) - set(pattern.tokens):
        return narrower("text", text, remark=fields.GAP_REMARK)
    keys = ("text", "subject") if has_subject else ("text",)
    return Match((Clause("text", (text,)),), tuple(Clause(key, (text,), True) for key in keys))


def _mime_header(test: str) -> Match:
    parts = re.fullmatch(r"(?i:content-(?:type|disposition))(?::raw)?\s*=~\s*(.+)", test)
    if not parts:
        raise Unconvertible("of a part's headers, only the file name converts")
    pattern = fields.on_file_name(from_delimited(parts[1]))
    return narrower("attachment", pattern.narrow(), remark=fields.ZIP_REMARK)
