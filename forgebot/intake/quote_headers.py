"""Makes the line that Forgejo's "Quote reply" puts above a quote a part of that quote."""

import re

from forgebot.intake import nesting

# Forgejo's script writes this in English whatever the page's language, and appends it to
# anything that was already typed, with no space or line break between.
_HEADER = re.compile(r"@[\w.-]{1,100} wrote in https?://\S{1,2000}:[ \t]*$")
_blocks = nesting.parser().disable("inline")


def into_quotes(text: str) -> str:
    """Turn each `@NAME wrote in URL:` into a quoted line. Code and quotes stay as they are."""
    if " wrote in http" not in text:
        return text
    lines, depth = re.split(r"\r\n?|\n", text), 0
    for token in _blocks.parse(text):
        depth += token.nesting if token.tag == "blockquote" else 0
        for number in range(*token.map) if token.type == "inline" and token.map else ():
            if not depth and (header := _HEADER.search(lines[number])):
                before = lines[number][: header.start()]
                lead = f"{before}\n\n" if before.strip() else ""
                # Without a blank line, words right below it would count as quoted too.
                end = "\n" if "".join(lines[number + 1 : number + 2]).strip() else ""
                lines[number] = f"{lead}> {header[0]}{end}"
    return "\n".join(lines)
