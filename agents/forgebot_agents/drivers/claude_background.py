"""Decides when Claude Code's answer is final, although it may have work in the background."""

from forgebot_agents.drivers.fields import Fields
from forgebot_agents.wire import Prompt

GRACE_SECONDS = 15
"""How long background commands get to end by themselves, before the model is asked about them."""
MAX_REMINDERS = 3
INTERIM_CHARACTERS = 400
"""A longer message says more than "I will report back", so it is kept beside the outcome."""
REMINDER = (
    "Your answer has not been posted yet, because these background commands still run: {}. "
    "They are ended when you finish, and nothing wakes you again. If your task depends on one, "
    "wait for it now in the foreground, finish the task, and give your whole final answer. "
    "If it does not, and your last message was final, reply `Final` and use no tool."
)


class HeldAnswer:
    """The answer to some prompts, kept back until background work has had its say."""

    def __init__(self) -> None:
        self.prompts: list[Prompt] = []
        self.tasks: dict[str, str] = {}
        """The description of each background task that is running, by its id."""
        self.saw_tasks = False
        self.used_a_tool = False
        """Whether the model has done anything since its last reminder."""
        self._texts: list[tuple[str, bool]] = []
        """What each turn said, and whether a later outcome replaces that."""
        self._reminded_of: set[str] = set()
        self._reminders = 0

    def set_tasks(self, tasks: Fields) -> None:
        ours = (task for task in tasks if not task["ambient"])
        self.tasks = {task["task_id"].text: task["description"].text for task in ours}
        self.saw_tasks |= bool(self.tasks)

    def add(self, prompts: list[Prompt], text: str) -> None:
        """Note a turn's result. A turn without prompts follows up on background work."""
        is_steer = bool(prompts and self.prompts)
        self.prompts += prompts
        if not (self.prompts and text.strip()):
            return
        if not prompts:
            self._texts = [entry for entry in self._texts if not entry[1]]
        self._texts.append((text, not is_steer and len(text) <= INTERIM_CHARACTERS))

    @property
    def needs_reminder(self) -> bool:
        """Whether a command runs that the model has not been asked about.

        Only the model knows whether that is a test run to wait for, or a server that never ends.
        """
        return bool(self.tasks.keys() - self._reminded_of) and self._reminders < MAX_REMINDERS

    def remind(self) -> str:
        """Return the message that asks the model about the running commands."""
        self._reminded_of.update(self.tasks)
        self._reminders += 1
        self.used_a_tool = False
        return REMINDER.format(self._listed())

    def release(self) -> tuple[list[Prompt], str]:
        """Return the prompts and their final answer, and start afresh."""
        prompts, texts = self.prompts, [text for text, _ in self._texts]
        if self.tasks and self._reminders:
            texts.append(
                f"*Still running in the background, and not waited for: {self._listed()}.*"
            )
        self.prompts, self._texts, self._reminders = [], [], 0
        return prompts, "\n\n".join(texts)

    def _listed(self) -> str:
        names = (" ".join(name.replace("`", "").split())[:100] for name in self.tasks.values())
        return ", ".join(f"`{name}`" for name in names)
