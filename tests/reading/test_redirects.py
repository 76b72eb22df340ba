import re
from base64 import urlsafe_b64encode
from urllib.parse import quote, unquote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spam_model.addressing.domains import url_host
from spam_model.reading import read_mail, redirects
from spam_model.reading.links import named_host, web_target, written_links
from spam_model.reading.redirects import MAX_WRAPPERS, hides_target, unwrapped

seeded = settings(derandomize=True, max_examples=150, deadline=None)


def escaped(url):
    return quote(url, safe="")


def base64(text):
    return urlsafe_b64encode(text.encode()).decode().rstrip("=")


def proofpoint_2(url):
    written = escaped(url).replace("-", "%2D").replace("_", "%5F")
    written = written.replace("%2F", "_").replace("%", "-")
    return f"https://urldefense.proofpoint.com/v2/url?u={written}&d=DwM&e="


def proofpoint_3(url):
    removed = "".join(re.findall("[%#*+]", url))
    return f"https://urldefense.com/v3/__{re.sub('[%#*+]', '*', url)}__;{base64(removed)}!!a!b$"


ESCAPING = """
    https://www.google.com/url?q={}&sa=D
    https://www.google.co.uk/url?sa=t&q=&url={}
    https://translate.google.com/translate?sl=auto&u={}
    https://www.googleadservices.com/pagead/aclk?sa=L&adurl={}
    https://www.youtube.com/redirect?event=a&q={}
    https://l.facebook.com/l.php?u={}&h=A
    https://l.instagram.com/?u={}
    https://www.linkedin.com/redir/redirect?url={}&urlhash=a
    https://vk.com/away.php?to={}
    https://a1b2.r.eu-west-1.awstrack.me/L0/{}/1/0102/abc=
    https://nam11.safelinks.protection.outlook.com/?url={}&amp;data=04
    https://urldefense.proofpoint.com/v1/url?u={}&k=a
    https://linkprotect.cudasvc.com/url?a={}&c=E,1&typo=1
    https://secure-web.cisco.com/1Wtq-f_M/{}
    https://smex-ctp.trendmicro.com:443/wis/clicktime/v1/query?url={}&umid=1
    https://protect2.fireeye.com/v1/url?k=1&u={}
    https://clicktime.symantec.com/3Ab?u={}
"""
WRAPPERS = [
    *(lambda url, form=form: form.format(escaped(url)) for form in ESCAPING.split()),
    lambda url: f"https://www.bing.com/ck/a?!&&p=1&u=a1{base64(url)}&ntb=1",
    lambda url: f"https://eu-west-1.protection.sophos.com?d=example.com&u={base64(url)}&p=m",
    proofpoint_2,
    proofpoint_3,
]
TARGETS = st.builds(
    "{}://{}.example/{}".format,
    st.sampled_from(["http", "https"]),
    st.text("abz09", min_size=1, max_size=8),
    st.text("aZ9/?&=#%*+-_é", max_size=20),
)


@pytest.mark.parametrize("wrap", WRAPPERS)
def test_each_wrapper_gives_its_target(wrap):
    target = "https://my-shop.example/a_b?c=d%20e&f=g#h"
    assert web_target(wrap(target), None) == target
    assert written_links(f"See <{wrap(target)}>.") == [target]
    assert named_host(wrap(target)) == "my-shop.example"


@pytest.mark.parametrize(
    ("link", "target"),
    [
        ("https://www.google.com/amp/s/a.example/b", "https://a.example/b"),
        ("https://google.de/amp/a.example", "http://a.example"),
        ("https://a-example.cdn.ampproject.org/c/s/a.example/b", "https://a.example/b"),
        ("https://a--b-example.translate.goog/c?d=1&_x_tr_sl=de", "https://a-b.example/c?d=1"),
        ("HTTPS://WWW.GOOGLE.COM./url?%71=HTTP://a.example", "http://a.example"),
        ("https://jo@www.google.com/url?q=http://a.example", "http://a.example"),
        ("https://www.google.com/a/../url?q=http://a.example", None),
        ("https://urldefense.com/v3/__https://a.example/**Ab__;w6k!!a$", "https://a.example/éb"),
        ("https://www.google.com/search?q=https://a.example", None),
        ("https://www.google.com/url?q=javascript:alert(1)", None),
        ("https://www.google.com.example/url?q=https://a.example", None),
        ("https://google.xyz/url?q=https://a.example", None),
        ("https://www.google.com@b.example/url?q=https://a.example", None),
        ("https://b.example\\@www.google.com/url?q=https://a.example", None),
        ("https://sites.google.com/url?q=https://a.example", None),
    ],
)
def test_only_a_service_s_own_form_is_unwrapped(link, target):
    assert unwrapped(link) == (target or link)


@seeded
@given(TARGETS, st.lists(st.sampled_from(WRAPPERS), max_size=MAX_WRAPPERS))
def test_nested_wrappers_come_off(target, wrappers):
    link = target
    for wrap in wrappers:
        link = wrap(link)
    assert unwrapped(link) == target


def test_deeper_nesting_is_known_for_what_it_is():
    link = "https://a.example/"
    for _ in range(MAX_WRAPPERS + 1):
        link = WRAPPERS[0](link)
    assert hides_target(unwrapped(link))


@seeded
@given(TARGETS, st.sampled_from(WRAPPERS), st.sampled_from(["", "?url=", "#", "/"]))
def test_a_stranger_cannot_hide_his_host_by_adding_a_wrapper_to_it(own, wrap, joint):
    decoy = wrap("https://google.com/")
    for link in (own + joint + decoy, decoy.replace(url_host(decoy), url_host(own), 1)):
        assert unwrapped(link) == link


@seeded
@given(
    st.sampled_from(WRAPPERS), st.integers(25, 120), st.text("*_;!%/?&=A-\n\0é\udc80", max_size=12)
)
def test_a_damaged_wrapper_gives_a_web_address_and_no_error(wrap, cut, junk):
    link = wrap("https://a.example/b#c")
    damaged = link[:cut] + junk + link[cut:]
    result = unwrapped(damaged)
    assert result == damaged or (re.match("https?://", result) and result.isprintable())


@pytest.mark.parametrize(
    "link",
    [
        "https://www.google.com.gh/url?q=https://a.example/",
        "https://google.co.ug/amp/s/a.example/",
        "https://www.g%6Fogle.com/url?q=https://a.example/",
        "https://www.google\u3002com:000443/url?q=https://a.example/",
        "https://a%2Eexample/",
        "https://www.google.com/url?q=https://a%252Eexample/",
    ],
)
def test_a_host_is_read_as_a_browser_reads_it(link):
    assert web_target(link, None) == "https://a.example/"


@pytest.mark.parametrize("link", ["https://a.example%2F@b.example/", "https://a.example%2Fb/"])
def test_an_escape_cannot_end_a_host(link):
    assert unwrapped(link) == link


@pytest.mark.parametrize("path", ["/./url", "//url", "\\url", "/%75rl", "/a/../url"])
def test_a_redirect_with_its_path_in_disguise_hides_its_target(path):
    assert hides_target(unwrapped(f"https://www.google.com{path}?q=https://a.example/"))
    assert not hides_target(f"https://www.google.com/maps{path}?q=a".replace("/a/..", ""))


@seeded
@given(st.text("%2Fc3a9é z", max_size=30))
def test_escapes_are_undone_as_the_standard_library_does(text):
    assert redirects._unescaped(text) == unquote(text)


def anchors(links, text="here"):
    html = "".join(f'<p><a href="{link}">{text}</a>' for link in links)
    return f"Content-Type: text/html\n\n{html}".encode()


def test_unwrapping_has_a_bounded_cost_that_is_no_evidence(monkeypatch):
    decoded, carried = [], redirects._carried
    monkeypatch.setattr(redirects, "_carried", lambda url: decoded.append(url) or carried(url))
    plain = [f"https://a.example/{number}{'%' * 1500}" for number in range(1000)]
    wrapped = ["https://www.google.com/url?q=" * MAX_WRAPPERS + link for link in plain]
    mail = read_mail(anchors(wrapped))
    assert len(decoded) < 100 and mail.links[:10] == plain[:10]
    assert mail.limits == read_mail(anchors(plain)).limits


def test_a_long_newsletter_reads_the_same_behind_a_gateway():
    plain = [f"https://shop.example/offer?id={number}&from=mail" for number in range(500)]
    gateway = "https://eur01.safelinks.protection.outlook.com/?url={}&data=" + "05%7Cabcdefgh" * 30
    assert read_mail(anchors(gateway.format(escaped(link)) for link in plain)).links == plain


def test_anchors_that_show_nothing_spend_none_of_it():
    costly = [f"https://www.google.com/url?q=a.example/{n}{'%' * 1500}" for n in range(200)]
    raw = anchors(costly, "") + anchors([WRAPPERS[0]("https://a.example/")])
    assert read_mail(raw).links == ["https://a.example/"]
