import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from publicsuffixlist import PSLFILE, PublicSuffixList

from spam_model.addressing.domains import (
    address_host,
    is_local,
    registered_domain,
    registry_domain,
    site,
    url_host,
)
from spam_model.features.tokens import MAX_CHARACTERS, fold_links, tokenize


def words(text):
    return tokenize(fold_links(text)).words.tolist()


def test_words_signs_ideographs_and_emoji_are_tokens():
    tokens = tokenize("Win $500, NOW! 免费 🎁 İyi_günler")
    assert tokens.spell(20)[:8] == ["win", "$", "500", "now", "!", "免", "费", "🎁"]
    assert len(tokens.words) == 10


def test_case_digits_links_and_spacing_do_not_change_the_words():
    assert words("Call 12345,\n see https://a.example/x") == words("call  99999 SEE http://b.test")
    assert words("call 12345") != words("call 1234")


@given(st.text(max_size=40), st.text(max_size=40))
def test_a_word_hashes_alike_wherever_it_stands(before, after):
    assert words(f"{before} {after}") == words(before) + words(after)


def test_a_text_past_the_limit_is_cut():
    assert len(words("a " * MAX_CHARACTERS)) == MAX_CHARACTERS // 2


@pytest.mark.parametrize(
    ("url", "host"),
    [
        ("https://Shop.Example.com:8443/a@b", "shop.example.com"),
        ("http://bank.example@evil.example/", "evil.example"),
        ("http://evil.example\\@bank.example/", "evil.example"),
        ("http://[2001:db8::1]/x", "[2001:db8::1]"),
        ("www.example.org./?q", "www.example.org"),
    ],
)
def test_the_host_is_the_one_that_a_browser_would_visit(url, host):
    assert url_host(url) == host


def test_registered_domains_agree_with_the_library():
    library = PublicSuffixList()
    suffixes = ["com", "co.uk", "github.io", "ck", "www.ck", "kobe.jp", "city.kobe.jp", "test"]
    for host in (f"{front}.{suffix}" for suffix in suffixes for front in ("b.c", "a.b.c")):
        assert registered_domain(host) == library.privatesuffix(host), host


def test_every_rule_holds_in_unicode_and_in_punycode():
    library = PublicSuffixList()
    rules = re.findall(r"^!?([^/\s]\S*)", Path(PSLFILE).read_text("utf-8"), re.MULTILINE)
    assert len(rules) > 9000
    for rule in rules:
        host = f"a.owner.{rule.replace('*', 'any')}"
        encoded = host.encode("idna").decode()
        assert site(host) == site(encoded), rule
        assert site(host).real and site(host).domain == library.privatesuffix(encoded), rule


def test_a_host_has_one_spelling():
    assert url_host("https://BÜCHER。ｅｘａｍｐｌｅ/") == "xn--bcher-kva.example"
    assert address_host('"a@b"@bü\u200bcher.example.') == "xn--bcher-kva.example"
    assert registered_domain("faß.de") != registered_domain("fass.de")
    assert not site("example.xn--com-").real


@given(st.lists(st.sampled_from(["xn--", "a", "9", "ü", "公", ".", "-", "。", "cn"]), max_size=40))
def test_any_host_has_a_site_that_is_its_own(pieces):
    domain = site("".join(pieces)).domain
    assert site(domain).domain == domain


def test_addresses_and_hosting_services_are_shared():
    assert all(site(host).shared for host in ("192.0.2.1", "0xc0000201", "x.github.io"))
    assert not site("www.example.com").shared
    assert not any(site(host).real for host in ("", "localhost", "a.invalid", "co.uk"))


def test_the_registry_domain_ignores_hosting_services():
    assert registry_domain("a.jo.github.io") == "github.io"
    assert registry_domain("www.example.co.uk") == "example.co.uk"


def test_local_hosts_are_those_that_no_stranger_can_serve():
    assert all(map(is_local, ("nas", "nas.local", "a.home.arpa", "192.168.1.20", "[fd00::1]")))
    assert not any(map(is_local, ("", "local.example.com", "192.0.2.1", "3232235777", "[zz]")))
