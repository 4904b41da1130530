"""`ForgeSite` on a fake forge."""

import functools
import secrets
from abc import abstractmethod

from tests.support.fake_forge.records import CheckResult, Hook, Upload
from tests.support.fake_forge.world import World
from tests.support.forge_site import (
    WEBHOOK_SECRET,
    ForgeSite,
    Person,
    Project,
    Text,
    Topic,
    fresh,
)


def locked(method):
    @functools.wraps(method)
    def alone(self, *arguments, **options):
        with self.lock:
            return method(self, *arguments, **options)

    return alone


def takes_time(method):
    """People are slow, and the forge's clock shows it, so that no test has to wait."""

    @functools.wraps(method)
    def slowly(self, *arguments, **options):
        with self.lock:
            result = method(self, *arguments, **options)
            self.advance(self.pace)
            return result

    return slowly


class FakeSite(World, ForgeSite):
    pace: float
    """Seconds by which the clock jumps after a person writes something."""
    token_prefix: str
    all_events: frozenset
    token_expiry = None
    """When every token expires, as the forge writes that."""

    @abstractmethod
    def start_review(self, thread, author, inline):
        """Returns `submit(text, verdict)`, which returns the inline notes."""

    @abstractmethod
    def add_reply(self, root, author, body): ...

    @abstractmethod
    def keep_upload(self, upload):
        """Returns its URL."""

    # From the tests' handles to the records

    def user_of(self, person):
        return self.users[int(person.id)]

    def repo_of(self, project):
        return self.repos[int(project.id)]

    def thread_of(self, topic):
        threads = self.repo_of(topic.project).threads
        return next(
            each for each in threads if (each.kind, each.number) == (topic.kind, topic.number)
        )

    def writing_of(self, written):
        return self.thread_of(written) if isinstance(written, Topic) else written.extra

    def text_of(self, topic, note):
        return Text(topic, note.kind, str(note.id), note.body, note.path, note.line, note)

    # People

    @locked
    def create_user(self, stem="user", *, login=None):
        user = self.add_user(login or fresh(stem), token=self.token_prefix + secrets.token_hex(18))
        return Person(str(user.id), user.login, user.token)

    def create_bot(self, *, teams=False):
        return self.create_user("bot")

    @locked
    def rename_user(self, person):
        person.login = self.user_of(person).login = fresh("renamed")

    @locked
    def delete_user(self, person):
        self.users.pop(int(person.id)).deleted = True

    @locked
    def create_org(self, admin, login=None):
        """It can own repositories. Its token is its administrator's."""
        org = self.add_user(login or fresh("org"), kind="Organization", admin=self.user_of(admin))
        return Person(str(org.id), org.login, admin.token)

    @locked
    def create_team(self, owner, members, *, org=None):
        name = f"{(org or self.create_org(owner)).login}/crew"
        self.add_user(name, kind="Team", members=[self.user_of(each) for each in members])
        return name

    # Repositories

    @locked
    def create_repo(
        self, owner, *writers, name=None, private=False, default_branch="main", empty=False
    ):
        users = [self.user_of(writer) for writer in writers]
        name = name or fresh("widgets")
        repo = self.add_repo(self.user_of(owner), name, users, private, default_branch)
        if not empty:
            repo.git.commit(default_branch, "README.md", f"# {name}\n", parent=None)
        return Project(str(repo.id), repo.name, owner, default_branch)

    @locked
    def fork(self, person, project):
        parent = self.repo_of(project)
        options = {"private": parent.private, "default_branch": parent.default_branch}
        fork = self.create_repo(person, name=parent.short_name, empty=True, **options)
        self.repo_of(fork).parent = parent
        self.repo_of(fork).git.copy(parent.git, "refs/heads/*:refs/heads/*")
        return fork

    @locked
    def rename_repo(self, project):
        repo = self.repo_of(project)
        repo.old_names.append(repo.name)
        repo.short_name = fresh("renamed")
        project.name = repo.name

    @locked
    def transfer_repo(self, project, new_owner):
        repo = self.repo_of(project)
        repo.old_names.append(repo.name)
        repo.owner = self.user_of(new_owner)
        project.name, project.owner = repo.name, new_owner

    def archive(self, project):
        self.repo_of(project).archived = True

    @locked
    def commit(self, project, path, text, *, branch=None, new_branch=None):
        repo, parent = self.repo_of(project), branch or project.default_branch
        exists = parent in repo.git.branches()
        sha = repo.git.commit(new_branch or parent, path, text, parent=parent if exists else None)
        self.follow_branches(repo, repo.owner)
        return sha

    @locked
    def delete_branch(self, project, branch):
        repo = self.repo_of(project)
        repo.git.run("update-ref", "-d", f"refs/heads/{branch}")
        self.follow_branches(repo, repo.owner)

    @locked
    def set_check(self, project, commit, name, state, summary="", *, log=None, **fields):
        """With a log it is a job of the forge's own CI, and without one an outside status."""
        fields |= {"name": name, "state": state, "summary": summary}
        result = CheckResult(id=self.new_id(), commit=commit, log=log, created=self.now(), **fields)
        self.repo_of(project).checks.append(result)
        self.announce_check(self.repo_of(project), result)

    @locked
    def add_webhook(self, project, url, *, secret=WEBHOOK_SECRET, form=False):
        hook = Hook(id=self.new_id(), url=url, secret=secret, events={*self.all_events}, form=form)
        self.repo_of(project).hooks.append(hook)

    # Issues and pull requests

    @takes_time
    def open_issue(self, person, project, text="", title="A task", **fields):
        repo, author = self.repo_of(project), self.user_of(person)
        thread = self.add_thread(repo, "issue", author, title, text, **fields)
        return Topic(project, "issue", thread.number)

    @takes_time
    def open_pull(self, person, project, branch, text="", title="A change", *, fork=None):
        repo, author = self.repo_of(project), self.user_of(person)
        head = {"head_repo": self.repo_of(fork or project), "branch": branch}
        thread = self.add_thread(
            repo, "pull", author, title, text, base=repo.default_branch, **head
        )
        return Topic(project, "pull", thread.number)

    @takes_time
    def set_open(self, person, topic, is_open):
        self.change_state(self.thread_of(topic), is_open, self.user_of(person))

    @takes_time
    def retitle(self, person, topic, title):
        thread = self.thread_of(topic)
        previous, thread.title, thread.updated = thread.title, title, self.now()
        self.announce_thread(thread, "retitled", self.user_of(person), previous)

    @takes_time
    def assign(self, person, topic, assignee):
        thread, actor = self.thread_of(topic), self.user_of(person)
        self.add_step(thread, "assigned", actor, assignee=self.user_of(assignee))

    @takes_time
    def label(self, person, topic, name, *, remove=False):
        self.change_label(self.thread_of(topic), name, self.user_of(person), remove=remove)

    def labels(self, topic):
        return list(self.thread_of(topic).labels)

    @takes_time
    def comment(self, person, topic, text, **fields):
        note = self.add_note(self.thread_of(topic), "comment", self.user_of(person), text, **fields)
        return self.text_of(topic, note)

    @takes_time
    def edit(self, person, written, text):
        self.rewrite(self.writing_of(written), text, self.user_of(person))

    @takes_time
    def delete_comment(self, person, comment):
        comment.extra.thread.notes.remove(comment.extra)
        self.announce_note(comment.extra, "deleted", self.user_of(person))

    @locked
    def attach(self, person, topic, name, content):
        url = self.keep_upload(Upload(repo=self.repo_of(topic.project), name=name, content=content))
        image = "!" if name.endswith(".png") else ""
        return self.comment(person, topic, f"See this.\n\n{image}[{name}]({url})")

    @takes_time
    def review(self, person, topic, text="", *, verdict="comment", inline=()):
        submit = self.start_review(self.thread_of(topic), self.user_of(person), inline)
        return [self.text_of(topic, note) for note in submit(text, verdict)]

    @takes_time
    def draft_review(self, person, topic, inline):
        submit = self.start_review(self.thread_of(topic), self.user_of(person), inline)
        return functools.partial(takes_time(lambda _, text="": submit(text, "comment")), self)

    @takes_time
    def reply_inline(self, person, inline, text):
        root = inline.extra.root or inline.extra
        return self.text_of(inline.topic, self.add_reply(root, self.user_of(person), text))

    @locked
    def resolve(self, person, inline):
        (inline.extra.root or inline.extra).resolved = True

    # What the bot did

    @locked
    def posts(self, topic, person):
        notes = [note for note in self.thread_of(topic).notes if note.kind in ("comment", "inline")]
        return [self.text_of(topic, note) for note in notes if str(note.author.id) == person.id]

    def reactions(self, written, person):
        given = self.writing_of(written).reactions
        return [name for user, name in given if str(user.id) == person.id]

    def pulls(self, project):
        threads = [thread for thread in self.repo_of(project).threads if not thread.closed]
        return {each.branch: Topic(project, "pull", each.number) for each in threads if each.branch}
