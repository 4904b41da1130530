"""The fake GitLab: who may ask, and the traces that people's actions leave."""

import re
import secrets

from tests.support.fake_forge.people import FakeSite
from tests.support.fake_forge.web import Reply, error, first, page_of
from tests.support.fake_gitlab import quick_actions, shapes, webhooks
from tests.support.fake_gitlab.code_routes import route
from tests.support.fake_gitlab.routes import ask_again

TOUCH_INTERVAL = 60
_VERDICTS = {
    "comment": "left review comments",
    "approve": "approved this merge request",
    "request_changes": "requested changes",
}
_TRACES = {
    "edited": "changed the description",
    "retitled": "changed title",
    "ready_for_review": "marked this merge request as **ready**",
    "pushed": "added 1 commit\n\n<ul><li>0000000 - Change</li></ul>",
}
_NAMING = {
    "assigned": "assigned to",
    "unassigned": "unassigned",
    "review_requested": "requested review from",
}


class GitLabSite(FakeSite):
    kind = "gitlab"
    pull_refs = "refs/merge-requests"
    pace = 100
    token_prefix = "glpat-"
    all_events = frozenset(webhooks.EVENTS)

    def __init__(self):
        super().__init__()
        self.can_sign = True
        """False for a version without signing tokens."""
        self.commands_run = []
        """The quick actions in text that came through the API."""
        self.pipelines = {}
        """A merge request's `head_pipeline`."""

    def answer(self, request):
        if not request.path.startswith(("/api/v4/", "/api/graphql")):
            return Reply(302, headers={"Location": f"{self.url}/users/sign_in"})
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        request.user = self.holder(request.headers.get("private-token", bearer))
        if not request.user:
            raise error(401, "401 Unauthorized")
        if request.path == "/api/graphql":
            return Reply(200, ask_again(self, request))
        handler, parts = route.find(request.method, request.path.removeprefix("/api/v4"))
        if "repo" in parts:
            parts["repo"] = self._open_project(request, parts["repo"])
        if "thread" in parts:
            wanted = parts.pop("kind"), int(parts["thread"])
            threads = parts.pop("repo").threads
            parts["thread"] = first(
                (each for each in threads if (shapes.PLURALS[each.kind], each.number) == wanted),
                "404 Not found",
            )
        reply = handler(self, request, **parts)
        return reply if isinstance(reply, Reply) else Reply(200, reply)

    def _open_project(self, request, name):
        repo = self.repos.get(int(name)) if name.isdecimal() else self.named_repo(name)
        if not repo or not self.may_read(request.user, repo):
            raise error(404, "404 Project Not Found")
        if request.method != "GET" and repo.archived:
            raise error(403, "403 Forbidden")
        return repo

    def page(self, request, items, shape):
        chosen, headers = page_of(request, items, self.url + request.path, 20)
        return Reply(200, [shape(item) for item in chosen], headers)

    def run_commands(self, text):
        text, commands = quick_actions.extract(text)
        self.commands_run += commands
        return text

    def keep_upload(self, upload):
        name = re.sub(r"[^\w.+-]", "_", upload.name)
        self.uploads[url := f"/uploads/{secrets.token_hex(16)}/{name}"] = upload
        return url

    def next_number(self, repo, kind):
        return sum(thread.kind == kind for thread in repo.threads) + 1

    def touch(self, thread):
        """A note moves its thread's `updated_at` at most once a minute."""
        if self.now() - thread.updated > TOUCH_INTERVAL:
            super().touch(thread)

    def announce_thread(self, thread, action, actor, previous=None):
        if action in _TRACES:
            self.add_note(thread, "system", actor, _TRACES[action])
        if action in _NAMING:
            words = f"{_NAMING[action]} @{thread.steps[-1].assignee.login}"
            self.add_note(thread, "system", actor, words)
        webhooks.about_thread(self, thread, action, actor, previous)

    def announce_check(self, repo, result):
        webhooks.about_check(self, repo, result)

    def announce_note(self, note, action, actor, previous=None):
        if note.kind != "system" and action != "deleted":
            self.touch(note.thread)
            webhooks.about_note(self, note, action)

    def start_review(self, thread, author, inline):
        """Drafts are kept apart, and become ordinary notes one by one."""

        def submit(text, verdict):
            notes = [
                self.add_note(thread, "inline", author, body, path=path, line=line)
                for path, line, body in inline
            ]
            if text:
                self.add_note(thread, "comment", author, text)
            self.add_note(thread, "system", author, _VERDICTS[verdict])
            self.announce_thread(thread, "approved" if verdict == "approve" else "reviewed", author)
            return notes

        return submit

    def add_reply(self, root, author, body):
        fields = {"root": root, "path": root.path, "line": root.line, "internal": root.internal}
        return self.add_note(root.thread, root.kind, author, body, **fields)
