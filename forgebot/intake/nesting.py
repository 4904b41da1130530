"""A Markdown parser that reads on after a block that is nested too deeply."""

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock

DEEPEST = 20
"""How deeply blocks may nest. A quote counts once, and a list twice."""
TOO_DEEP = "too_deep"


def parser() -> MarkdownIt:
    """Create a parser with our nesting limit. At its own, markdown-it drops all that follows."""
    markdown = MarkdownIt("commonmark", {"maxNesting": DEEPEST + 2})
    markdown.block.ruler.before("table", TOO_DEEP, _too_deep)
    return markdown


def _too_deep(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Takes the rest of the list item or quote as one token, unparsed."""
    if state.level < DEEPEST:
        return False

    def is_outside(line: int) -> bool:
        # A line that continues a quote without its `>` has a negative indent.
        if state.isEmpty(line) or not 0 <= state.sCount[line] < state.blkIndent:
            return False
        starters = state.md.block.ruler.getRules("paragraph")
        return state.isEmpty(line - 1) or any(rule(state, line, end, True) for rule in starters)

    state.line = next(filter(is_outside, range(start + 1, end)), end)
    token = state.push(TOO_DEEP, "", 0)
    token.map, token.content = [start, state.line], state.getLines(start, state.line, 0, False)
    return True
