"""`/allow` and `/revoke`. Each returns the bot's reply."""

from collections.abc import Iterable

from sqlmodel import Session

from forgebot.errors import Refusal
from forgebot.features.network import asking, grants, requests
from forgebot.gateway import Gateway
from forgebot.model.inputs import Message
from forgebot.model.wording import code, paragraphs
from forgebot.runs import inbox
from forgebot.store.database import Transaction
from forgebot.store.tables import MessageRow, ThreadRow

HELP = {
    "allow": "With a host: lets this thread's sealed runs reach it, or with `always` the "
    "repository's. Alone: lists the hosts that are allowed",
    "revoke": "With a host: takes back an `/allow`",
}


def allow(gateway: Gateway, tx: Transaction, thread: ThreadRow, message: Message) -> str:
    if refusal := grants.why_off(gateway, tx, thread):
        return refusal
    person = message.author.login
    try:
        hosts, always = _named(tx, message)
        if not hosts:
            return _listing(tx, thread)
        if message.origin not in ("person", "operator"):
            raise Refusal("Only a person can allow a host.")
        grants.add(gateway, tx, thread, hosts, person, always=always)
    except Refusal as error:
        return f"Nothing was allowed. {error}"
    wakes_agent = asking.settle_with(gateway, tx, thread, hosts, person, always=always)
    state = inbox.state_of(thread)
    can_retry = state.last_request and not (wakes_agent or state.requests)
    advice = " `/retry` repeats the last request." if can_retry else ""
    return f"Allowed for this {'repository' if always else 'thread'}: {_names(hosts)}.{advice}"


def revoke(gateway: Gateway, tx: Transaction, thread: ThreadRow, message: Message) -> str:
    try:
        names = list(map(str, _named(tx, message).hosts))
    except Refusal as error:
        return f"Nothing was revoked. {error}"
    found = [grant for grant in grants.of_thread(tx, thread) if grant.host in names]
    for grant in found:
        grants.revoke(gateway, tx, grant, message.author.login, thread)
    revoked = dict.fromkeys(grant.host for grant in found)
    unknown = [name for name in names if name not in revoked]
    return paragraphs(
        f"Revoked: {_names(revoked)}." if revoked else "",
        f"Nobody has allowed {_names(unknown)} here." if unknown else "",
        _listing(tx, thread) if unknown or not names else "",
    )


def _named(db: Session, message: Message) -> requests.Named:
    return requests.after_command(db.get_one(MessageRow, message.id).text, message.directive or "")


def _listing(db: Session, thread: ThreadRow) -> str:
    lines = [
        f"- {code(grant.host)} for {grants.reach_of(grant)}, by {code(grant.person)}"
        for grant in grants.of_thread(db, thread)
    ]
    if not lines:
        return "No host has been allowed from a thread here. `/allow HOST` opens one."
    return paragraphs("Allowed, besides the operator's list:", "\n".join(lines))


def _names(hosts: Iterable[object]) -> str:
    return ", ".join(code(str(host)) for host in hosts)
