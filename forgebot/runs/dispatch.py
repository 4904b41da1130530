"""Empties a thread's inbox, and offers each message to the plugins before the state machine."""

from collections import deque
from collections.abc import Sequence

import msgspec

from forgebot.model.command_table import by_word
from forgebot.model.inputs import Input, Message
from forgebot.plugin import Plugin
from forgebot.store.database import Transaction
from forgebot.store.lookups import rows_with
from forgebot.store.tables import InboxRow, ThreadRow

_decode = msgspec.json.Decoder(Input).decode


def empty_inbox(
    plugins: Sequence[Plugin], tx: Transaction, thread: ThreadRow
) -> tuple[list[Input], int]:
    """Remove and return a thread's inputs, with the number of plugins that a `/stop` stopped."""
    pending, inputs, stopped = _pop_all(tx, thread), [], 0
    while pending:
        given = pending.popleft()
        if isinstance(given, Message) and not (given.unproven or given.is_own):
            if given.directive == "stop":
                stopped += sum(plugin.stop(tx, thread, given.author.login) for plugin in plugins)
            else:
                reply = _offer(plugins, tx, thread, given)
                given = msgspec.structs.replace(given, plugin_reply=reply)
            if given.plugin_reply is not None:
                # What the plugin has asked for in turn comes next, ahead of a `/stop` that follows.
                pending.extendleft(reversed(_pop_all(tx, thread)))
        inputs.append(given)
    return inputs, stopped


def _offer(
    plugins: Sequence[Plugin], tx: Transaction, thread: ThreadRow, message: Message
) -> str | None:
    """Let the plugins handle a message, and return the reply of the one that does."""
    commands = by_word(command for plugin in plugins for command in plugin.commands())
    if command := commands.get(message.directive or ""):
        return command.handler(tx, thread, message)
    replies = (plugin.intercept_message(tx, thread, message) for plugin in plugins)
    return next((reply for reply in replies if reply is not None), None)


def _pop_all(tx: Transaction, thread: ThreadRow) -> deque[Input]:
    rows = rows_with(tx, InboxRow, thread_id=thread.id)
    for row in rows:
        tx.delete(row)
    return deque(_decode(row.input) for row in rows)
