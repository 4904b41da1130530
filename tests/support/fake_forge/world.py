"""A fake forge's state and the changes that its API and its people both make."""

import base64
import itertools
import re
import secrets
import tempfile
import threading
import time
from abc import ABC, abstractmethod
from pathlib import Path

from tests.support.fake_forge.git import BareRepo
from tests.support.fake_forge.records import Note, Repo, Step, Thread, User
from tests.support.fake_forge.web import Courier, Reply, Server, error, first

GIT_PATH = re.compile(r"/(.+)\.git/(info/refs|git-upload-pack|git-receive-pack)")


class World(ABC):
    """Use it in `with`, which fails at its end if a request broke the forge's rules."""

    pull_refs: str

    def __init__(self):
        self.lock = threading.RLock()
        self.ahead = 0
        self.users, self.repos, self.uploads = {}, {}, {}
        self.problems, self._faults, self._stored = [], [], {}
        self._ids = itertools.count(1000)
        self._folder = tempfile.TemporaryDirectory(prefix="fbt-forge-")
        self.courier = Courier()
        self.server = Server(self._answer, self.now, self.problems)
        self.storage = Server(self._answer_storage, self.now, self.problems)
        """Another origin, to which downloads are redirected."""
        self.url, self.requests = self.server.url, self.server.requests

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for part in (self.server, self.storage, self.courier):
            part.close()
        self._folder.cleanup()
        assert not self.problems, "\n".join(self.problems)

    @abstractmethod
    def answer(self, request): ...

    @abstractmethod
    def announce_thread(self, thread, action, actor, previous=None):
        """`action` is opened, edited, retitled, pushed, or that of the thread's last step."""

    @abstractmethod
    def announce_check(self, repo, result): ...

    @abstractmethod
    def announce_note(self, note, action, actor, previous=None):
        """`action` is created, edited or deleted."""

    @abstractmethod
    def next_number(self, repo, kind): ...

    # Time and faults

    def now(self):
        return time.time() + self.ahead

    def advance(self, seconds):
        self.ahead += seconds

    def fail(self, status, message="Refused", *, times=1, path="", headers=None):
        """Give this answer to the next requests whose path contains `path`."""
        self._faults += [(path, Reply(status, {"message": message}, headers or {}))] * times

    # Serving

    def _answer(self, request):
        with self.lock:
            for index, (path, reply) in enumerate(self._faults):
                if path in request.path:
                    del self._faults[index]
                    return reply
            if not (found := GIT_PATH.fullmatch(request.path)):
                return self.answer(request)
        return self._answer_git(request, *found.groups())

    def _answer_git(self, request, name, tail):
        scheme, _, encoded = request.headers.get("authorization", "").partition(" ")
        token = base64.b64decode(encoded).decode().partition(":")[2] if scheme == "Basic" else None
        pushing = "git-receive-pack" in (tail, request.query.get("service"))
        with self.lock:
            user, repo = self.holder(token), self.named_repo(name)
            if not user and (scheme or pushing or not repo or repo.private):
                return Reply(401, b"Sign in.\n", {"WWW-Authenticate": 'Basic realm="git"'})
            if not repo or not self.may_read(user, repo):
                return Reply(404, b"Repository not found.\n")
            if pushing and (repo.archived or not self.may_write(user, repo)):
                return Reply(403, b"Permission denied.\n")
        status, headers, body = repo.git.serve(request, tail)
        if tail == "git-receive-pack":
            with self.lock:
                self.follow_branches(repo, repo.owner)
        return Reply(status, body, headers)

    def _answer_storage(self, request):
        return (
            Reply(200, self._stored[request.path]) if request.path in self._stored else Reply(404)
        )

    def redirect_to_storage(self, content):
        path = f"/{secrets.token_hex(8)}"
        self._stored[path] = content
        return Reply(302, headers={"Location": f"{self.storage.url}{path}?signature=storage-key"})

    # Looking up

    def holder(self, token):
        return next((user for user in self.users.values() if token and user.token == token), None)

    def named_user(self, login):
        return first(user for user in self.users.values() if user.login.lower() == login.lower())

    def named_repo(self, name):
        """An old name leads to its repository until another takes it."""
        repos = list(self.repos.values())
        current = [repo for repo in repos if repo.name.lower() == name.lower()]
        return next(iter(current or [repo for repo in repos if name in repo.old_names]), None)

    def may_write(self, user, repo):
        return repo.is_writer(user)

    def may_read(self, user, repo):
        return not repo.private or self.may_write(user, repo)

    def check_writable(self, user, thread):
        if thread.locked and not self.may_write(user, thread.repo):
            raise error(403, "The discussion is locked.")

    # Changing

    def new_id(self):
        return next(self._ids)

    def add_user(self, login, **fields):
        user = User(id=self.new_id(), login=login, **fields)
        self.users[user.id] = user
        return user

    def add_repo(self, owner, name, writers, private, default_branch):
        number = self.new_id()
        git = BareRepo(Path(self._folder.name, f"{number}.git"), default_branch, self.pull_refs)
        fields = {"private": private, "default_branch": default_branch, "writers": writers}
        self.repos[number] = Repo(id=number, owner=owner, short_name=name, git=git, **fields)
        return self.repos[number]

    def _writing(self, author, body):
        now = self.now()
        return {"id": self.new_id(), "author": author, "body": body, "created": now, "updated": now}

    def add_thread(self, repo, kind, author, title, body, **fields):
        fields |= {"repo": repo, "kind": kind, "number": self.next_number(repo, kind)}
        thread = Thread(title=title, **self._writing(author, body or None), **fields)
        repo.threads.append(thread)
        if kind == "pull":
            self._move_head(thread, thread.head_repo.git.branches()[thread.branch])
        self.announce_thread(thread, "opened", author)
        return thread

    def _move_head(self, thread, sha):
        thread.sha = sha
        thread.heads.append(sha)
        refspec = f"+refs/heads/{thread.branch}:{self.pull_refs}/{thread.number}/head"
        thread.repo.git.copy(thread.head_repo.git, refspec)

    def follow_branches(self, repo, actor):
        """Pull requests follow their branches, and close when those are deleted."""
        threads = [thread for other in self.repos.values() for thread in other.threads]
        pulls = [thread for thread in threads if thread.head_repo is repo and not thread.closed]
        branches = repo.git.branches() if pulls else {}
        for pull in pulls:
            if pull.branch not in branches:
                self.change_state(pull, False, actor)
            elif branches[pull.branch] != pull.sha:
                self._move_head(pull, branches[pull.branch])
                pull.updated = self.now()
                push = Step(id=self.new_id(), action="pushed", actor=actor, created=pull.updated)
                repo.pushes.append((pull.branch, push))
                self.announce_thread(pull, "pushed", actor)

    def change_state(self, thread, is_open, actor):
        thread.updated = self.now()
        thread.closed = None if is_open else thread.updated
        self.add_step(thread, "reopened" if is_open else "closed", actor)

    def add_step(self, thread, action, actor, **fields):
        thread.updated = now = self.now()
        thread.steps.append(
            Step(id=self.new_id(), action=action, actor=actor, created=now, **fields)
        )
        self.announce_thread(thread, action, actor)

    def change_label(self, thread, name, actor, *, remove=False):
        if name not in thread.repo.labels:
            thread.repo.labels.append(name)
        if (name in thread.labels) == remove:
            (thread.labels.remove if remove else thread.labels.append)(name)
            self.add_step(thread, "unlabeled" if remove else "labeled", actor, label=name)

    def touch(self, thread):
        thread.updated = self.now()

    def add_note(self, thread, kind, author, body, *, quietly=False, **fields):
        note = Note(thread=thread, kind=kind, **self._writing(author, body), **fields)
        thread.notes.append(note)
        if not note.pending:
            self.touch(thread)
        if not quietly:
            self.announce_note(note, "created", author)
        return note

    def rewrite(self, writing, body, actor):
        previous, writing.body, writing.editor = writing.body, body, actor
        writing.updated = writing.edited = self.now()
        announce = self.announce_thread if isinstance(writing, Thread) else self.announce_note
        announce(writing, "edited", actor, previous)

    def hooks_of(self, repo, event):
        return [
            hook for hook in repo.hooks + repo.owner.hooks if hook.active and event in hook.events
        ]
