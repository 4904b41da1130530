"""Empties a thread's inbox, and offers each message to the plugins before the state machine."""

from collections import deque

import msgspec
from msgspec.structs import replace

from forgebot.gateway import Gateway
from forgebot.model.command_table import by_word
from forgebot.model.inputs import Input, Message
from forgebot.model.machine import agent_choice, plain_replies, thread_commands
from forgebot.model.run_options import UNTUNED
from forgebot.model.wording import paragraphs
from forgebot.runs import inbox
from forgebot.store.database import Transaction
from forgebot.store.lookups import rows_with
from forgebot.store.tables import InboxRow, ThreadRow

_decode = msgspec.json.Decoder(Input).decode


def empty_inbox(gateway: Gateway, tx: Transaction, thread: ThreadRow) -> tuple[list[Input], int]:
    """Remove and return a thread's inputs, with the number of plugins that a `/stop` stopped."""
    pending, inputs, stopped = _pop_all(tx, thread), [], 0
    while pending:
        given = pending.popleft()
        if isinstance(given, Message) and not (given.unproven or given.overtaken or given.is_own):
            with inbox.resting_on(tx, given.bases):
                given = _offer(gateway, tx, thread, given)
            if given.directive == "stop":
                person = given.author.login
                stopped += sum(plugin.stop(tx, thread, person) for plugin in gateway.plugins)
            elif given.plugin_reply is not None:
                # What the plugin has asked for in turn comes next, ahead of a `/stop` that follows.
                pending.extendleft(reversed(_pop_all(tx, thread)))
        inputs.append(given)
    return inputs, stopped


def _offer(gateway: Gateway, tx: Transaction, thread: ThreadRow, message: Message) -> Message:
    """Settle whether a message is a command, and let the plugins handle it if they will."""
    word, plugins = message.directive or "", gateway.plugins
    commands = by_word(command for plugin in plugins for command in plugin.commands())
    if word == "stop":
        return message
    if message.words_follow and word not in thread_commands.table(commands.values()):
        message = replace(message, directive=None)  # As in "/login is blank, please fix it".
    # Plugins know no models, so the state machine takes or refuses what picks one.
    is_tuned = message.tuning != UNTUNED
    is_wrong = message.option_mistake or message.agent not in (None, *gateway.profiles)
    takes_options = word == "retry" or (word in commands and commands[word].takes_options)
    if is_wrong or (is_tuned and not takes_options):
        return message
    if word in commands:
        return replace(message, plugin_reply=commands[word].handler(tx, thread, message))
    for plugin in () if message.is_event else plugins:
        if (reply := plugin.intercept_message(tx, thread, message)) is not None:
            unused = agent_choice.ONLY_FOR_TASKS if is_tuned else ""
            return replace(message, plugin_reply=paragraphs(reply, unused))
    # Only now, since "Stop" may have been the answer to a plugin's question.
    if message.gist == "stop":
        policy = gateway.policy(tx, thread.forge, thread.repo_id)
        if plain_replies.reaches_bot(inbox.state_of(thread), policy, message):
            return replace(message, directive="stop", addressed=True)
    return message


def _pop_all(tx: Transaction, thread: ThreadRow) -> deque[Input]:
    rows = rows_with(tx, InboxRow, thread_id=thread.id)
    for row in rows:
        tx.delete(row)
    return deque(_decode(row.input) for row in rows)
