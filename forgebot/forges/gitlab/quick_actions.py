"""Keeps GitLab from running a line such as `/merge` in the bot's text as a command."""

import re

from markdown_it import MarkdownIt

_COMMAND = re.compile(r"/[\w-]+(?!\S)")
_BLOCKS = MarkdownIt("commonmark").disable("inline")


def defuse(text: str) -> str:
    """Indent every line that begins with a command, so that paragraphs and fences look the same.

    Versions of GitLab differ on what counts as code, so code gets no exception.
    """
    # GitLab drops carriage returns before it looks for commands.
    lines = text.replace("\r", "").split("\n")
    commands = {number for number, line in enumerate(lines) if _COMMAND.match(line)}
    if commands:
        for number in commands | _fenced_with(commands, lines):
            lines[number] = lines[number] and f" {lines[number]}"
    text = "\n".join(lines)
    # Space at the very start could be trimmed away.
    start = len(text) - len(text.lstrip())
    return f"{text[:start]}\\{text[start:]}" if _COMMAND.match(text, start) else text


def _fenced_with(commands: set[int], lines: list[str]) -> set[int]:
    """Return the lines of the code fences that hold a command.

    Markdown takes a fence's own indentation off its lines, so they can be indented as one.
    """
    moved: set[int] = set()
    for block in _BLOCKS.parse("\n".join(lines)):
        if block.type == "fence" and block.map and lines[block.map[0]].startswith(block.markup):
            start = block.map[0]
            length = len(block.content.removesuffix("\n").split("\n"))
            if not commands.isdisjoint(fence := range(start, start + 1 + length)):
                moved.update(fence)
    return moved
