"""Which read-only runs get a shell, and which tools that write."""

from dataclasses import replace

import pytest
from msgspec import structs

from forgebot.config.settings import Policy
from forgebot.forges.model import Account, Bot, Head, Place, Repo
from forgebot.model.checkout import Source, plan
from forgebot.model.run_options import RunOptions


@pytest.mark.parametrize(
    ("access", "number", "head_repo", "shell", "tools"),
    [
        ("read", 7, "ours", True, "reply label ask later api_write"),
        ("read", 0, None, True, "ask later api_write"),
        ("reply", 7, None, False, "reply label ask"),
        ("none", 7, "ours", True, ""),
        ("none", 7, "a fork", False, ""),
    ],
)
def test_a_strangers_event_or_code_gets_no_shell(access, number, head_repo, shell, tools):
    head = Head(commit="c", ref="r", base_branch="main", branch="b", repo_id=head_repo)
    source = Source(
        forge="home",
        forge_url="",
        bot=Bot(account=Account("1", "bot"), handle="bot", email=""),
        repo=Repo(id="ours", name="a/b", owner_id="2", default_branch="main", url=""),
        number=number,
        place=Place(repo_id="ours", kind="pull" if head_repo else "issue", number=number),
        location="",
        head=head if head_repo else None,
        options=RunOptions(access=access),
    )
    grant, _ = plan(source, Policy(), "thread", 0, "")
    assert (grant.shell, " ".join(grant.writing_tools)) == (shell, tools)
    sealed = Policy(sandbox="sealed")
    grant, _ = plan(source, sealed, "thread", 0, "")
    assert (grant.shell, grant.by_stranger) == (True, not shell)
    if access == "none":
        review = replace(source, options=RunOptions(access=access, trust_base_config_only=True))
        assert plan(review, Policy(), "thread", 0, "")[0].shell == shell
        assert plan(review, sealed, "thread", 0, "")[0].shell
        with_no_branch = replace(review, head=structs.replace(head, branch=None))
        assert not plan(with_no_branch, Policy(), "thread", 0, "")[0].shell
