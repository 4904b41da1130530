"""Puts the thread, the guidance and the repository's instructions into an agent's prompts.

`gather` reads the forge, `compose` turns that into text with no I/O, and `plugin` adds the text
to the commands that a runner fetches and remembers what each conversation has been told.
"""
