"""Decides the rights and the folder of a session whose thread has no repository."""

from forgebot.forges.model import Place
from forgebot.model.grant import Grant
from forgebot.model.run_options import RunOptions
from forgebot_agents.wire import Checkout

NO_RIGHTS = "This run has no repository, and so no rights on any forge."


def plan(
    thread_id: str,
    place: Place,
    options: RunOptions,
    advice: tuple[str, ...],
    generation: int,
    gateway_url: str,
) -> tuple[Grant, Checkout]:
    """Give a session its thread's lasting folder. A stranger's event gets an empty one instead."""
    is_strangers = options.access == "reply"
    grant = Grant(
        forge="",
        repo_id="",
        repo_name="",
        default_branch="",
        place=place,
        number=0,
        job=f"job-{thread_id}",
        access="none" if options.commands else options.access,
        advice=advice,
        shell=not is_strangers,
    )
    checkout = Checkout(
        has_repository=False,
        workspace=f"{thread_id}-apart" if is_strangers else thread_id,
        disposable=is_strangers,
        generation=generation,
        cache="none",
        remote=f"{gateway_url}/git/",
        default_branch="",
        branch="",
        author_name="forgebot",
        author_email="forgebot@localhost",
    )
    return grant, checkout
