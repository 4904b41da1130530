"""The labels `deliver` and `deliver-review`, which count as those commands."""

import time

import structlog

from forgebot.access.basis import Basis
from forgebot.access.gate import thread_ref
from forgebot.features.delivery.machine.merging import LABEL, REVIEW_ONLY_LABEL
from forgebot.forges.model import Repo, RepoEvent
from forgebot.gateway import Gateway
from forgebot.model.inputs import Message
from forgebot.runs import inbox
from forgebot.store.database import Transaction
from forgebot.store.tables import IgnoredRow

log = structlog.get_logger()

LABELLED = "pull_request.labelled"


def count(gateway: Gateway, forge: str, repo: Repo) -> bool:
    """Tell whether the labels start deliveries in this repository."""
    return gateway.settings.policy(forge, repo.name).delivery_labels


async def notice(gateway: Gateway, forge: str, event: RepoEvent) -> None:
    """Turn a delivery label that an allowed user has set into the command of that name."""
    label, actor, subject = event.label.lower(), event.actor, event.subject
    if not (event.type == LABELLED and label in (LABEL, REVIEW_ONLY_LABEL) and actor):
        return
    if not count(gateway, forge, event.repo):
        return
    gate, key = gateway.gates[forge], f"{forge}/{event.key}"
    ref = thread_ref(forge, event.repo.name, subject.place.number)
    refusal = await gate.user_refusal(actor)
    if gateway.dry_run and not refusal:
        log.info("would deliver", thread=ref, author=actor.login)
        return

    def store(tx: Transaction) -> None:
        # A poll brings it again, perhaps after its author has been allowed.
        if tx.get(IgnoredRow, key):
            return
        if refusal:
            reason = f"the label {label} was set, but {refusal}"
            where = {"ref": ref, "url": subject.url, "author": actor.login}
            where |= {"forge": forge, "repo_id": event.repo.id}
            tx.add(IgnoredRow(key=key, at=time.time(), is_mention=True, reason=reason, **where))
            return
        alias = inbox.alias_of(tx, forge, subject.place)
        alias = alias or inbox.open_thread(tx, forge, event.repo, subject)
        message = Message(
            id=inbox.new_id(),
            author=actor,
            origin="program" if gate.is_automated(actor) else "person",
            place=subject.place,
            url=subject.url,
            directive=label,
            head=subject.head,
            bases=(Basis(account=actor, place=subject.place, label=label),),
        )
        inbox.add_message(tx, alias.thread_id, key, message, f"Set the label {label}.")

    await gateway.db.write(store)
