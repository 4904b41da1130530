"""Nothing that the bot posts runs as a command."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from msgspec.structs import replace

from forgebot.forges.gitlab.quick_actions import defuse
from tests.forges.scene import FILE, only
from tests.support.fake_gitlab.quick_actions import extract

PARTS = [
    "/merge",
    "/CLOSE now",
    "/",
    "merge",
    "\n",
    "\n",
    "\r",
    " ",
    "\t",
    "```",
    "~~~",
    "> ",
    "- ",
    "`",
]


@given(st.lists(st.sampled_from([*PARTS, "<div>", "text"]), max_size=14).map("".join))
def test_no_command_survives_and_twice_is_once(text):
    safe = defuse(text)
    assert extract(safe)[1] == []
    assert defuse(safe) == safe


@pytest.mark.parametrize(
    "text",
    [
        "/merge",
        "Done.\n/merge\n\n/label ~x",
        "```sh\nif true; then\n\tls\n\n/close\n  fi\n```\n/merge",
        "~~~\n/close\n   ~~~\nafter",
        "- item\n\n```\n/close",
        "  ```\n/close\n   kept\n  ```",
    ],
)
def test_it_looks_the_same(text):
    assert extract(text)[1]
    assert MarkdownIt().render(defuse(text)) == MarkdownIt().render(text)


@pytest.mark.parametrize(
    "text", ["/usr/bin/env", "a\n// comment\n/* c */", "a /merge", "", "```\nx\n```"]
)
def test_other_text_is_left_alone(text):
    assert defuse(text) == text


async def test_every_way_to_post_is_defused(site, scene):
    text, forge = "/merge\nDone.\r\n/\rapprove", scene.forge
    pull = scene.pull()
    site.review(scene.alice, pull, inline=[(FILE, 1, "why?")])
    line = only(await scene.poll(), "why?").remark.notes[0].line
    await forge.edit(pull.place, await forge.post(pull.place, text), text)
    await forge.post(replace(pull.place, line=line), text)
    site.commit(scene.project, FILE, "1\n", new_branch="other")
    await forge.open_pull(scene.repo.id, "other", "main", "Title", text)
    assert site.commands_run == []
    words = [re.findall(r"/?\w+", post.text) for post in site.posts(pull, scene.bot)]
    assert words == [["/merge", "Done", "/approve"]] * 2

    await forge.client.request(
        "POST", f"/projects/{scene.repo.id}/merge_requests/1/notes", json={"body": text}
    )
    assert site.commands_run == ["merge", "approve"]
