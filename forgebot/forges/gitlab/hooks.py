"""Setting up a webhook, with an admin's token."""

from msgspec import Struct

from forgebot.forges.gitlab.signing import signing_key
from forgebot.forges.http import ForgeClient
from forgebot.forges.linked import T, bearer, escaped, every, skip_if_missing
from forgebot.forges.model import HookResult
from forgebot.forges.shapes import from_answer

# The confidential ones are for confidential issues, where the answer is as private as the question.
EVENTS = ("issues", "confidential_issues", "merge_requests", "note", "confidential_note")


class _Hook(Struct):
    """A webhook as the API lists it."""

    id: int
    url: str
    signing_token_present: bool = False


async def ensure(
    client: ForgeClient, secret: str, target: str, url: str, admin_token: str
) -> HookResult:
    admin = bearer(admin_token)
    path, hooks = await hooks_of(client, target, _Hook, admin)
    wanted = {"url": url, "push_events": False, "enable_ssl_verification": True}
    wanted |= {f"{event}_events": True for event in (*EVENTS, "pipeline")}

    async def save(hook: _Hook | None, **proof: str) -> _Hook:
        method, where = ("PUT", f"{path}/{hook.id}") if hook else ("POST", path)
        response = await client.request(method, where, json=wanted | proof, credential=admin)
        return from_answer(response, _Hook)

    hook = old = next((hook for hook in hooks if hook.url == url), None)
    is_signed = False
    if signing_key(secret.encode()):
        hook = await save(hook, signing_token=secret, token="")
        is_signed = hook.signing_token_present
    # A version that cannot sign ignores a signing token without a word.
    if not is_signed:
        await save(hook, token=secret)
    return "repaired" if old else "created"


async def hooks_of(
    client: ForgeClient, target: str, shape: type[T], admin: dict[str, str]
) -> tuple[str, list[T]]:
    """List the webhooks of a project, or else of a group, with their API path.

    Groups nest, so a name does not show which it is.
    """
    path = f"/projects/{escaped(target)}/hooks"
    with skip_if_missing():
        return path, await every(client, path, shape, credential=admin)
    path = f"/groups/{escaped(target)}/hooks"
    return path, await every(client, path, shape, credential=admin)
