"""An rspamd configuration as a draft: all but the multimaps is converted here."""

import re
from pathlib import Path

from milter.admin.importing import senders
from milter.admin.importing.conditions import Unconvertible, exact
from milter.admin.importing.dns import ListUse, add_dns_lists, add_resolver, is_known
from milter.admin.importing.draft import Draft, Entry
from milter.admin.importing.recipients import add_thresholds
from milter.admin.importing.rspamd.folder import Folder, Node
from milter.admin.importing.rspamd.multimaps import convert_multimaps
from milter.admin.importing.rspamd.scores import WANTS_SPAM, Scale, Symbols, read_actions
from milter.config.rule_files import MAX_RULES
from milter.config.rules import RuleAction

_REMARK = (
    "rspamd's stock modules are not read: postsift's model replaces them. They asked DNS lists. "
    'postsift asks only those in dns_lists, such as "recommended". rspamd\'s scores are put on '
    "postsift's scale: 6 is 5 points, and 15 is 10."
)
_ALLOWED = exact("finding", "ALLOW_LIST")
_ALLOWED_FIRST = "The allow list comes before the rules below"
_RBL_KEYS = {"rbl", "symbol", "checks", "from", "ipv4", "ipv6", "enabled", "disabled", "no_ip"}


def from_rspamd(path: Path) -> Draft:
    draft = Draft("rspamd")
    draft.remarks[""] = _REMARK
    folder = Folder(path, draft)
    tree, symbols = folder.tree, Symbols(folder.tree)
    # Old versions kept the actions in metrics.conf.
    scale, old = read_actions(tree["metrics"]["actions"], Scale(), draft)
    scale, new = read_actions(tree["actions"], scale, draft)
    draft.settings |= old | new
    if scale.add_header < Scale().add_header:
        draft.remarks["tag_at"] = "No lower than this, since yours was tuned to rspamd's rules."
    convert_multimaps(folder, scale, symbols, draft)
    for name, setting in tree["settings"].children.items():
        try:
            _convert_setting(name, setting, scale, draft)
        except Unconvertible as why:
            draft.skip_rest(str(why), setting.lines)
    _keep_exemptions(draft)
    _begin_with_trial(draft)
    _convert_rbls(tree["rbl"], symbols, draft)
    _convert_options(tree["options"], draft)
    unused = "it scores nothing that was converted. postsift's model replaces the stock symbols"
    draft.skip_rest(unused, symbols.lines)
    caps = (x for keys, node in tree.walk() if keys[-1:] == ("max_score",) for x in node.lines)
    draft.skip_rest("rules have no groups, so their points now add up with no cap", caps)
    folder.skip_unread_files()
    return draft


def _keep_exemptions(draft: Draft) -> None:
    """Here a rule's action comes before lists and thresholds, which in rspamd could skip it."""
    stern = [r for r in draft.rules.values() if r.table.get("action") not in (None, "accept")]
    exempt = [
        rf"[@.]{re.escape(name)}$" if heading == "domains" else _user_pattern(name)
        for (heading, name), table in draft.tables.items()
        if table == WANTS_SPAM
    ]
    for rule in stern if exempt else ():
        earlier = rule.table.get("not_recipient", [])
        rule.table["not_recipient"] = [
            *([earlier] if isinstance(earlier, str) else earlier),
            *exempt,
        ]
    if stern and draft.lists["allow"] and len(draft.rules) < MAX_RULES:
        draft.add_rule("ALLOWED", RuleAction.ACCEPT, _ALLOWED, stern[0].origin, _ALLOWED_FIRST)
    by_turn = sorted(draft.rules.items(), key=lambda each: each[1].table.get("action") != "accept")
    draft.rules = dict(by_turn)


def _user_pattern(name: str) -> str:
    local, at, host = name.partition("@")
    return rf"^{re.escape(local)}(\+[^@]*)?@{re.escape(host)}{'$' * bool(at)}"


def _begin_with_trial(draft: Draft) -> None:
    tables = (draft.settings, *draft.tables.values())
    has_threshold = any(table.get("reject_at", "off") != "off" for table in tables)
    if has_threshold or any(rule.table.get("action") == "reject" for rule in draft.rules.values()):
        draft.settings["trial"] = True
        draft.remarks["trial"] = (
            "Nothing is rejected yet. Remove this once `postsift history --would-reject` lists "
            "nothing that you want."
        )
    if draft.settings.get("reject_at", "off") == "off":
        draft.remarks[""] += " With no reject_at, high scores and blocked senders are only tagged."


def _convert_setting(name: str, setting: Node, scale: Scale, draft: Draft) -> None:
    """One of settings.conf, which has conditions and what to do where they hold."""
    asked = setting.children.keys() - {"id", "priority", "apply", "want_spam", "whitelist"}
    if asked not in ({"rcpt"}, {"from"}, {"ip"}):
        raise Unconvertible("only a setting for just recipients, senders or clients converts")
    entries = setting[key := asked.pop()].values
    passes = setting["want_spam"].is_on or setting["whitelist"].is_on
    if key == "rcpt":
        thresholds = WANTS_SPAM
        if not passes:
            applied = setting["apply"].children.get("default", setting["apply"])
            entries = draft.converted(entries, _recipient)
            thresholds = read_actions(applied["actions"], scale, draft)[1] if entries else {}
        if not thresholds:
            raise Unconvertible("only the thresholds of a user or a domain convert")
        for text, line in draft.converted(entries, _recipient):
            with draft.attempt(line):
                add_thresholds(draft, text, thresholds)
    elif not passes:
        raise Unconvertible("thresholds can differ by recipient, and not by sender")
    elif key == "ip":
        senders.add_networks(draft, "allow", entries)
    else:
        found = draft.converted(entries, _address)
        globs = [Entry(re.sub("^@", "*@", text), line) for text, line in found]
        senders.allow(draft, name, globs, RuleAction.ACCEPT)
    if not any(draft.is_used(line) for _, line in entries):
        raise Unconvertible("none of its entries converts")
    draft.use(*(x for k in ("id", "priority", "want_spam", "whitelist") for x in setting[k].lines))


def _address(written: str) -> str:
    if re.search(r"^/|[*?]", written):
        raise Unconvertible("only an address or an @domain converts")
    return written


def _recipient(written: str) -> str:
    return _address(written) if "@" in written else f"{_address(written)}@*"


def _convert_rbls(module: Node, symbols: Symbols, draft: Draft) -> None:
    uses: list[ListUse] = []
    for name, rbl in (module["rbls"].children | module["rules"].children).items():
        try:
            module.require_enabled()
            uses += _list_uses(name, rbl, symbols)
        except Unconvertible as why:
            draft.skip(str(why), *rbl.lines)
    add_dns_lists(draft, uses)


def _list_uses(name: str, rbl: Node, symbols: Symbols) -> list[ListUse]:
    rbl.require_enabled()
    if not (zone := rbl["rbl"].text):
        raise Unconvertible("it changes a stock list, and postsift asks only those in dns_lists")
    checks = {text for text, _ in rbl["checks"].values}
    excluded = {text for text, _ in rbl["exclude_checks"].values}
    is_plain = not checks or (checks - excluded) & {"from", "urls"}
    if not is_plain or {"hash", "selector", "resolve_ip"} & rbl.children.keys():
        raise Unconvertible("postsift asks a list only about the client and about plain domains")
    if is_known(zone):
        return [ListUse(zone, (), 1.0, rbl.lines)]
    if rbl["is_whitelist"].is_on or rbl["returnbits"].lines:
        raise Unconvertible("postsift does not know what this list's answers mean")
    shared = [line for key in _RBL_KEYS for line in rbl[key].lines]
    uses = []
    by_symbol = rbl["returncodes"].children or {rbl["symbol"].text or name: Node()}
    for symbol, codes in by_symbol.items():
        prefix = rbl["symbols_prefixes"]["from"].text
        score, lines = symbols.score(f"{prefix}_{symbol}" if prefix else symbol, Node())
        answers = [text for text, _ in codes.values]
        uses.append(ListUse(zone, answers, score, [*shared, *codes.lines, *lines]))
    return uses


def _convert_options(options: Node, draft: Draft) -> None:
    for text, line in options["dns"]["nameserver"].values:
        with draft.attempt(line):
            # As in "master-slave:127.0.0.1:53:10,192.0.2.53:53:1", with a weight after the port.
            for server in re.sub(r"^[a-z]+(?:-[a-z]+)?:(?=\d+\.|\[)", "", text).split(","):
                add_resolver(draft, re.sub(r"^((?:[\d.]+|\[.*\]):\d+):\d+$", r"\1", server.strip()))
    draft.skip(
        "rspamd still scored their mail. Put gateways in trusted_relays, and only what needs no "
        "filter in exempt_networks",
        *options["local_addrs"].lines,
        *options["local_networks"].lines,
    )
