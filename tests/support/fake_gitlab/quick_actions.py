"""Which lines GitLab could run as commands, erring towards more."""

import re

NAMES = "approve assign close label lock merge rebase reopen shrug submit_review title"
_COMMAND = re.compile(rf"^/({'|'.join(NAMES.split())})(?: [^\n]*)?(?:[ \t]*\n|$)", re.I | re.M)


def extract(text):
    """The text that is left, and the commands. Code gets no shelter, as versions differ there."""
    text = text.replace("\r", "").strip()
    return _COMMAND.sub("", text).rstrip(), [name.lower() for name in _COMMAND.findall(text)]
