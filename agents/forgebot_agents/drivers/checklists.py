"""Reads the to-do lists that agents keep, in each one's own spelling."""

from forgebot_agents.drivers.fields import Fields
from forgebot_agents.wire import ChecklistItem, ItemState

STATES: dict[str, ItemState] = {
    "in_progress": "in_progress",
    "inProgress": "in_progress",
    "completed": "completed",
    "cancelled": "cancelled",
}


def read(entries: Fields, text_key: str) -> list[ChecklistItem]:
    """Read a whole list, whose entries have a `status` and their text under `text_key`."""
    return [_item(entry[text_key].text, entry["status"].text) for entry in entries]


def _item(text: str, status: str) -> ChecklistItem:
    return ChecklistItem(text=text, state=STATES.get(status, "pending"))


class ClaudeTasks:
    """Follows Claude Code's list through the results of its tools, most of which change one item.

    A call that failed has no such result. After a resume, an item is known once it is listed.
    """

    def __init__(self) -> None:
        self._items: dict[str, ChecklistItem] = {}
        self._updates: dict[str, Fields] = {}
        """The arguments of the latest `TaskUpdate` for each task, which its result lacks."""

    def called(self, tool: str, arguments: Fields) -> None:
        if tool == "TaskUpdate":
            self._updates[arguments["taskId"].text] = arguments

    def returned(self, result: Fields) -> list[ChecklistItem]:
        """Apply any tool's result, and return the list as it now is."""
        if "newTodos" in result:
            todos = read(result["newTodos"], "content")
            self._items = {str(number): item for number, item in enumerate(todos)}
        for task in (result["task"], *result["tasks"]):
            if task["subject"]:
                self._items[task["id"].text] = _item(task["subject"].text, task["status"].text)
        update = self._updates.pop(key := result["taskId"].text, None)
        if update and result["success"] and (old := self._items.get(key)):
            status = update["status"].text or old.state
            self._items[key] = _item(update["subject"].text or old.text, status)
            if status == "deleted":
                del self._items[key]
        return list(self._items.values())
