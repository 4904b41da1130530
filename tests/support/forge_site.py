"""People on a forge of any kind. Every name is fresh, so tests may share a server."""

import secrets
from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from forgebot.forges.model import Account, Place
from tests.support.gitea import BOT_SCOPES

WEBHOOK_SECRET = "test-webhook-secret"


def fresh(stem):
    return f"{stem}-{secrets.token_hex(4)}"


@dataclass
class Person:
    id: str
    login: str
    token: str = field(repr=False)

    @property
    def account(self):
        return Account(self.id, self.login)


@dataclass
class Project:
    """A repository. `name` follows renames and transfers."""

    id: str
    name: str
    owner: Person
    default_branch: str = "main"


@dataclass
class Topic:
    """An issue or a pull request."""

    project: Project
    kind: str
    number: int

    @property
    def place(self):
        return Place(repo_id=self.project.id, kind=self.kind, number=self.number)


@dataclass
class Text:
    """A body, comment, review or inline comment. `id` and `extra` are the site's own."""

    topic: Topic
    kind: str
    id: str = ""
    text: str = ""
    path: str | None = None
    line: int | None = None
    extra: object = None


class ForgeSite(ABC):
    """Every method blocks until the forge has done it. Webhooks may arrive later."""

    kind: str
    url: str

    def config(self, bot, **settings):
        """The `[forges.x]` table, less the allow-lists unless they are given. None unsets."""
        table = {"kind": self.kind, "url": self.url, "token": bot.token}
        table |= {"webhook_secret": WEBHOOK_SECRET, **settings}
        return {key: value for key, value in table.items() if value is not None}

    def clone_url(self, project, person=None):
        """With a person, it holds their credential."""
        signed = self.url.replace("://", f"://git:{person.token}@") if person else self.url
        return f"{signed}/{project.name}.git"

    # People

    @abstractmethod
    def create_user(self, stem="user", *, login=None) -> Person: ...

    @abstractmethod
    def create_bot(self, *, teams=False) -> Person:
        """Its token has the least rights that the manual asks for."""

    @abstractmethod
    def rename_user(self, person):
        """To a fresh name, which `person.login` then holds."""

    @abstractmethod
    def delete_user(self, person): ...

    @abstractmethod
    def create_team(self, owner, members) -> str:
        """In a new organisation. Returns `org/team`."""

    # Repositories

    @abstractmethod
    def create_repo(
        self, owner, *writers, name=None, private=False, default_branch="main", empty=False
    ) -> Project:
        """Unless it is empty, it has a README.md. `name` is the part after the slash."""

    @abstractmethod
    def fork(self, person, project) -> Project: ...

    @abstractmethod
    def rename_repo(self, project): ...

    @abstractmethod
    def transfer_repo(self, project, new_owner):
        """Writers stay writers."""

    @abstractmethod
    def archive(self, project): ...

    @abstractmethod
    def commit(self, project, path, text, *, branch=None, new_branch=None) -> str:
        """The owner adds a file on `branch` (else the default) or a new one cut from it."""

    @abstractmethod
    def delete_branch(self, project, branch): ...

    @abstractmethod
    def set_check(self, project, commit, name, state, summary=""):
        """`state` is pending, success or failure."""

    @abstractmethod
    def add_webhook(self, project, url, *, secret=WEBHOOK_SECRET, form=False):
        """For every event about issues and pull requests. `form` counts where the forge has it."""

    # Issues and pull requests

    @abstractmethod
    def open_issue(self, person, project, text="", title="A task") -> Topic: ...

    @abstractmethod
    def open_pull(self, person, project, branch, text="", title="A change", *, fork=None) -> Topic:
        """From `branch` of `fork`, or else of `project`, into the default branch."""

    @abstractmethod
    def set_open(self, person, topic, is_open): ...

    @abstractmethod
    def retitle(self, person, topic, title): ...

    @abstractmethod
    def assign(self, person, topic, assignee): ...

    @abstractmethod
    def label(self, person, topic, name, *, remove=False):
        """The repository gets that label, if it lacks it."""

    @abstractmethod
    def labels(self, topic) -> list[str]: ...

    @abstractmethod
    def comment(self, person, topic, text) -> Text: ...

    @abstractmethod
    def edit(self, person, written, text):
        """`written` is a `Text`, or a `Topic` for its body."""

    @abstractmethod
    def delete_comment(self, person, comment): ...

    @abstractmethod
    def attach(self, person, topic, name, content):
        """Add a comment that shows the file."""

    @abstractmethod
    def review(self, person, topic, text="", *, verdict="comment", inline=()) -> list[Text]:
        """Returns the inline comments, given as (path, line, text).

        `verdict` is comment, approve or request_changes.
        """

    @abstractmethod
    def draft_review(self, person, topic, inline):
        """Write inline comments that nobody else sees yet. Returns `submit(text="")`."""

    @abstractmethod
    def reply_inline(self, person, inline, text) -> Text: ...

    @abstractmethod
    def resolve(self, person, inline):
        """Close the discussion that this inline comment began."""

    # What the bot did

    @abstractmethod
    def posts(self, topic, person) -> list[Text]:
        """That person's conversation and inline comments, oldest first."""

    def posts_version(self):
        """A cheap value that changes with any post. Where a site has none, it always changes."""
        return object()

    @abstractmethod
    def reactions(self, written, person) -> list[str]:
        """`written` is a `Text`, or a `Topic` for its body."""

    @abstractmethod
    def pulls(self, project) -> dict[str, Topic]:
        """The open pull requests, by head branch."""


class GiteaSite(ForgeSite):
    kind = "gitea"

    def __init__(self, gitea):
        self.gitea = gitea
        self.url = gitea.url

    def config(self, bot, **settings):
        return super().config(bot, **{"kind": self.gitea.kind, **settings})

    def _api(self, method, project, path="", body=None, user=None, **options):
        return self.gitea.api(method, f"/repos/{project.name}{path}", body, user=user, **options)

    def _project(self, name, owner):
        found = self.gitea.api("GET", f"/repos/{name}")
        return Project(str(found["id"]), name, owner, found["default_branch"])

    def _person(self, login, scopes):
        user = self.gitea.create_user(login, scopes)
        return Person(str(user.id), user.login, user.token)

    def create_user(self, stem="user", *, login=None):
        return self._person(login or fresh(stem), ["all"])

    def create_bot(self, *, teams=False):
        return self._person(fresh("bot"), [*BOT_SCOPES, *["read:organization"] * teams])

    def rename_user(self, person):
        login = fresh("renamed")
        self.gitea.api("POST", f"/admin/users/{person.login}/rename", {"new_username": login})
        person.login = login

    def delete_user(self, person):
        self.gitea.api("DELETE", f"/admin/users/{person.login}")

    def create_team(self, owner, members):
        org = self.gitea.create_org(owner, fresh("org"))
        self.gitea.create_team(org, "Crew", members)
        return f"{org}/crew"

    def create_repo(self, owner, *writers, name=None, **options):
        name = self.gitea.create_repo(owner, name or fresh("widgets"), **options)
        for writer in writers:
            self.gitea.add_collaborator(name, writer)
        return self._project(name, owner)

    def fork(self, person, project):
        return self._project(self.gitea.fork(person, project.name), person)

    def rename_repo(self, project):
        project.name = self._api("PATCH", project, "", {"name": fresh("renamed")})["full_name"]

    def transfer_repo(self, project, new_owner):
        moved = self._api("POST", project, "/transfer", {"new_owner": new_owner.login})
        project.name, project.owner = moved["full_name"], new_owner

    def archive(self, project):
        self._api("PATCH", project, "", {"archived": True})

    def commit(self, project, path, text, *, branch=None, new_branch=None):
        return self.gitea.commit_file(
            project.owner, project.name, path, text, branch=branch or "", new_branch=new_branch
        )

    def delete_branch(self, project, branch):
        self._api("DELETE", project, f"/branches/{branch}")

    def set_check(self, project, commit, name, state, summary=""):
        self.gitea.set_status(project.name, commit, name, state, summary)

    def add_webhook(self, project, url, *, secret=WEBHOOK_SECRET, form=False):
        content_type = "form" if form else "json"
        self.gitea.create_webhook(project.name, url, secret=secret, content_type=content_type)

    def open_issue(self, person, project, text="", title="A task"):
        made = self.gitea.create_issue(person, project.name, title, text)
        return Topic(project, "issue", made["number"])

    def open_pull(self, person, project, branch, text="", title="A change", *, fork=None):
        head = f"{fork.owner.login}:{branch}" if fork else branch
        base = project.default_branch
        made = self.gitea.create_pull(person, project.name, head, title, text, base=base)
        return Topic(project, "pull", made["number"])

    def _change(self, person, topic, **fields):
        path = f"/{'pulls' if topic.kind == 'pull' else 'issues'}/{topic.number}"
        self._api("PATCH", topic.project, path, fields, person)

    def set_open(self, person, topic, is_open):
        self._change(person, topic, state="open" if is_open else "closed")

    def retitle(self, person, topic, title):
        self._change(person, topic, title=title)

    def assign(self, person, topic, assignee):
        self._change(person, topic, assignees=[assignee.login])

    def label(self, person, topic, name, *, remove=False):
        project, path = topic.project, f"/issues/{topic.number}/labels"
        known = [each for each in self._api("GET", project, "/labels") if each["name"] == name]
        made = known or [self._api("POST", project, "/labels", {"name": name, "color": "#336699"})]
        if remove:
            self._api("DELETE", project, f"{path}/{made[0]['id']}", None, person)
        else:
            self._api("POST", project, path, {"labels": [made[0]["id"]]}, person)

    def labels(self, topic):
        found = self._api("GET", topic.project, f"/issues/{topic.number}/labels")
        return [each["name"] for each in found]

    def comment(self, person, topic, text):
        return _text(topic, self.gitea.comment(person, topic.project.name, topic.number, text))

    def edit(self, person, written, text):
        if isinstance(written, Topic):
            self._change(person, written, body=text)
        else:
            path = f"/issues/comments/{written.id}"
            self._api("PATCH", written.topic.project, path, {"body": text}, person)

    def delete_comment(self, person, comment):
        self._api("DELETE", comment.topic.project, f"/issues/comments/{comment.id}", None, person)

    def attach(self, person, topic, name, content):
        path = f"/issues/comments/{self.comment(person, topic, 'See this.').id}/assets"
        self._api("POST", topic.project, path, None, person, files={"attachment": (name, content)})

    def _inline(self, topic):
        found = self.gitea.inline_comments(topic.project.name, topic.number)
        return [_text(topic, comment) for comment in found]

    def review(self, person, topic, text="", *, verdict="comment", inline=()):
        event = "APPROVED" if verdict == "approve" else verdict.upper()
        where = (topic.project.name, topic.number)
        made = self.gitea.review(person, *where, text, event=event, inline=inline)
        path = f"/pulls/{topic.number}/reviews/{made['id']}/comments"
        found = sorted(self._api("GET", topic.project, path), key=lambda item: item["id"])
        return [_text(topic, comment) for comment in found]

    def draft_review(self, person, topic, inline):
        where = (topic.project.name, topic.number)
        for path, line, text in inline:
            self.gitea.comment_inline(person, *where, path, line, text, draft=True)
        form = f"/{topic.project.name}/pulls/{topic.number}/files/reviews/submit"
        return lambda text="": self.gitea.submit_form(person, form, content=text, type="comment")

    def reply_inline(self, person, inline, text):
        topic = inline.topic
        where = (topic.project.name, topic.number, inline.path, inline.line)
        self.gitea.comment_inline(
            person, *where, text, reply=inline.extra["pull_request_review_id"]
        )
        return self._inline(topic)[-1]

    def resolve(self, person, inline):
        path = f"/{inline.topic.project.name}/issues/resolve_conversation"
        form = {"origin": "timeline", "action": "Resolve", "comment_id": inline.extra["id"]}
        self.gitea.submit_form(person, path, **form)

    def posts(self, topic, person):
        comments = self.gitea.comments(topic.project.name, topic.number)
        found = [_text(topic, comment) for comment in comments]
        found += self._inline(topic) if topic.kind == "pull" else []
        own = [text for text in found if str(text.extra["user"]["id"]) == person.id]
        return sorted(own, key=lambda text: int(text.id))

    def posts_version(self):
        return self.gitea.comments_version()

    def reactions(self, written, person):
        is_body = isinstance(written, Topic)
        path = f"/issues/{written.number}" if is_body else f"/issues/comments/{written.id}"
        found = self._api(
            "GET", (written if is_body else written.topic).project, f"{path}/reactions"
        )
        return [item["content"] for item in found or [] if str(item["user"]["id"]) == person.id]

    def pulls(self, project):
        found = self._api("GET", project, "/pulls?state=open&limit=50")
        return {pull["head"]["ref"]: Topic(project, "pull", pull["number"]) for pull in found}


def _text(topic, comment):
    path = comment.get("path")
    line = comment.get("position") or -comment.get("original_position", 0) or None
    kind = "inline" if path else "comment"
    return Text(topic, kind, str(comment["id"]), comment["body"], path, line, comment)
