"""The demo's Gitea, with what only tests need. Tests share one server, so use fresh names."""

import sqlite3
import ssl
from contextlib import closing

import httpx

from forgebot.ops.demo import gitea
from forgebot.ops.demo.gitea import BOT_SCOPES, User, free_port
from tests.support.tools import FORGEJO_BIN
from tests.support.waiting import until

__all__ = ["BOT_SCOPES", "Gitea", "User", "free_port"]

NO_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
"""Trusts nobody, which spares a client on loopback from reading every certificate."""

# The search for workflows is two thirds of a comment's cost.
_UNITS_BUT_ACTIONS = "repo.code,repo.releases,repo.issues,repo.pulls,repo.wiki,repo.projects"
# For an internal push, Gitea would start only to do nothing.
_INTERNAL = '[ "$GITEA_INTERNAL_PUSH" = true ]'
# When the owner adds a file, the API has already made the checks.
_OWNERS_FILE = (
    '[ "$SSH_ORIGINAL_COMMAND $GITEA_PR_ID $GITEA_PUSHER_NAME"'
    ' = "gitea-internal 0 $GITEA_REPO_USER_NAME" ]'
)
_NEEDLESS = {
    "pre-receive": f"{_INTERNAL} || {_OWNERS_FILE}",
    "post-receive": _INTERNAL,
    "proc-receive": "false",
}


class Gitea(gitea.Gitea):
    kind = "forgejo" if FORGEJO_BIN else "gitea"

    def __init__(self, binary, port=None, settings=None, *, frugal=True):
        """A frugal server uses one core, more memory, and Actions only where they are needed."""
        self._frugal = frugal
        cheap = {"PASSWORD_HASH_ALGO": "pbkdf2$2$50"}
        ini = {"actions": {"ENABLED": "true"}, "security": cheap}
        # The usual algorithm would make an RSA key at each start.
        ini["oauth2"] = {"ENABLED": "true", "JWT_SIGNING_ALGORITHM": "HS256"}
        if frugal:
            ini["repository"] = {"DEFAULT_REPO_UNITS": _UNITS_BUT_ACTIONS}
        super().__init__(binary, port, ini | (settings or {}))

    def __enter__(self):
        super().__enter__()
        place = f"file:{self.root}/data/{self.kind}.db?mode=ro"
        database = sqlite3.connect(place, uri=True, timeout=30, check_same_thread=False)
        self._database = self._cleanup.enter_context(closing(database))
        return self

    def comments_version(self):
        """Changes when a comment does. It costs a small part of a call to the API."""
        query = "SELECT count(*), max(id), total(content_version) FROM comment"
        return self._database.execute(query).fetchall()

    def _furnish(self):
        """The stock hooks start a dozen programs for each push, and Gitea three times.

        These start it for the two that matter here; `update` only guards `refs/pull/`.
        """
        hooks = self.root / "hooks"
        self._settings = {**self._settings, "git.config": {"core.hooksPath": str(hooks)}}
        super()._furnish()
        hooks.mkdir()
        hooks.chmod(0o755)
        for name, is_needless in _NEEDLESS.items():
            command = f"'{self._binary}' hook --config='{self.root}/app.ini' {name}"
            skip = f"{is_needless} && exec cat >/dev/null"
            _script(hooks / name, skip, f"GOGC=off GOMAXPROCS=1 exec {command}")
        if self._frugal:
            command = f"GOGC=400 GOMAXPROCS=1 exec '{self._binary}' \"$@\""
            self._binary = _script(self.root / "frugal-gitea", command)

    def commit_file(self, user, repo, path, text, **options):
        """A workflow also switches Actions on."""
        if "/workflows/" in path:
            self.api("PATCH", f"/repos/{repo}", {"has_actions": True})
        return super().commit_file(user, repo, path, text, **options)

    def fork(self, user, repo):
        return self.api("POST", f"/repos/{repo}/forks", {}, user=user)["full_name"]

    def create_pull(self, user, repo, head, title, body="", *, base="main"):
        """`head` is a branch, or "login:branch" for a fork."""
        pull = {"head": head, "base": base, "title": title, "body": body}
        return self.api("POST", f"/repos/{repo}/pulls", pull, user=user)

    def comments(self, repo, number):
        return self.api("GET", f"/repos/{repo}/issues/{number}/comments")

    def review(self, user, repo, number, body="", *, event="COMMENT", inline=()):
        """`event`: COMMENT, APPROVED, REQUEST_CHANGES or PENDING. `inline`: (path, line, text)."""
        comments = [{"path": p, "new_position": line, "body": text} for p, line, text in inline]
        review = {"event": event, "body": body, "comments": comments}
        return self.api("POST", f"/repos/{repo}/pulls/{number}/reviews", review, user=user)

    def inline_comments(self, repo, number):
        reviews = f"/repos/{repo}/pulls/{number}/reviews"
        found = [
            comment
            for review in self.api("GET", reviews)
            # A request for a review is listed too, and may be gone by the next call.
            if review["state"] != "REQUEST_REVIEW"
            for comment in self.api("GET", f"{reviews}/{review['id']}/comments")
        ]
        return sorted(found, key=lambda comment: comment["id"])

    def comment_inline(self, user, repo, number, path, line, text, *, reply=0, draft=False):
        """The form beside a line of the diff. `reply` is the id of the review that is answered."""
        self.submit_form(
            user,
            f"/{repo}/pulls/{number}/files/reviews/comments",
            content=text,
            path=path,
            line=abs(line),
            side="proposed" if line > 0 else "previous",
            origin="timeline",
            latest_commit_id=self.api("GET", f"/repos/{repo}/pulls/{number}")["head"]["sha"],
            single_review=not draft,
            reply=reply,
        )

    def submit_form(self, user, path, /, **fields):
        """Do as a browser does, for what the API cannot."""
        with httpx.Client(base_url=self.url, trust_env=False, verify=NO_TLS, timeout=60) as browser:
            browser.post("/user/login", data={"user_name": user.login, "password": self.password})
            browser.get("/user/settings/appearance")
            response = browser.post(path, data={"_csrf": browser.cookies.get("_csrf"), **fields})
        assert response.status_code < 400, f"{path}: {response.status_code} {response.text[:300]}"

    def set_status(self, repo, commit, name, state, description=""):
        status = {"context": name, "state": state, "description": description, "target_url": ""}
        return self.api("POST", f"/repos/{repo}/statuses/{commit}", status)

    def create_org(self, owner, name):
        return self.api("POST", "/orgs", {"username": name}, user=owner)["name"]

    def create_team(self, org, name, members=()):
        """A team that may write to all the organisation's repositories. Returns its id."""
        units = dict.fromkeys(("repo.code", "repo.issues", "repo.pulls"), "write")
        team = {"name": name, "includes_all_repositories": True, "units_map": units}
        team_id = self.api("POST", f"/orgs/{org}/teams", team | {"permission": "write"})["id"]
        for member in members:
            self.api("PUT", f"/teams/{team_id}/members/{member.login}")
        return team_id

    def fail_job(self, repo, log_lines):
        """Play a runner of Actions that takes the repository's next job and fails it."""
        headers = {}

        def ask(method, **message):
            path = f"/api/actions/runner.v1.RunnerService/{method}"
            return self.request("POST", path, message, headers=headers).raise_for_status().json()

        method = "GET" if self.kind == "forgejo" else "POST"
        token = self.api(method, f"/repos/{repo}/actions/runners/registration-token")["token"]
        runner = ask("Register", name="runner", token=token, labels=["linux"])["runner"]
        headers |= {"x-runner-uuid": runner["uuid"], "x-runner-token": runner["token"]}
        task = until(lambda: ask("FetchTask").get("task"), "a job")["id"]
        rows = [{"time": "2026-01-01T00:00:00Z", "content": line} for line in log_lines]
        ask("UpdateLog", taskId=task, rows=rows, noMore=True)
        ask("UpdateTask", state={"id": task, "result": "RESULT_FAILURE"})


def _script(path, *lines):
    path.write_text("\n".join(["#!/bin/sh", *lines, ""]))
    path.chmod(0o755)
    return path
