"""People hand work over on any `ForgeSite`: they unassign, ask for reviews, and finish drafts."""

import os
import subprocess
import tempfile
from pathlib import Path

from tests.support.forge_site import GiteaSite


def _on_fake(site, person, topic, action, whom=None):
    with site.lock:
        assignee = whom and site.user_of(whom)
        site.add_step(site.thread_of(topic), action, site.user_of(person), assignee=assignee)
        site.advance(site.pace)


def _path(topic, kind):
    return f"/repos/{topic.project.name}/{kind}/{topic.number}"


def unassign(site, person, topic, assignee):
    if isinstance(site, GiteaSite):
        site.gitea.api("PATCH", _path(topic, "issues"), {"assignees": []}, user=person)
    else:
        _on_fake(site, person, topic, "unassigned", assignee)


def request_review(site, person, pull, reviewer):
    """As on the real forges, asking someone whose review is awaited does nothing."""
    if isinstance(site, GiteaSite):
        path = f"{_path(pull, 'pulls')}/requested_reviewers"
        site.gitea.api("POST", path, {"reviewers": [reviewer.login]}, user=person)
    elif (user := site.user_of(reviewer)) not in (thread := site.thread_of(pull)).reviewers:
        thread.reviewers.append(user)
        thread.review_requests.append(user)
        _on_fake(site, person, pull, "review_requested", reviewer)


def open_draft(site, person, project, branch):
    prefix = {"github": "", "gitlab": "Draft: "}.get(site.kind, "WIP: ")
    pull = site.open_pull(person, project, branch, title=f"{prefix}A change")
    if site.kind == "github":
        site.thread_of(pull).is_draft = True
    return pull


def mark_ready(site, person, pull):
    if isinstance(site, GiteaSite):
        site.retitle(person, pull, "A change")
    else:
        thread = site.thread_of(pull)
        thread.is_draft, thread.title = False, "A change"
        _on_fake(site, person, pull, "ready_for_review")


def push(site, project, branch, files, *, start=None):
    """The owner commits files with git, on top of `start` or the branch. None deletes a file."""
    with tempfile.TemporaryDirectory() as folder:
        env = {"PATH": os.environ["PATH"], "HOME": folder, "GIT_CONFIG_NOSYSTEM": "1"}

        def git(*arguments):
            who = ("-c", "user.name=Owner", "-c", "user.email=owner@example.test")
            command = ["git", "-C", folder, *who, *arguments]
            return subprocess.check_output(command, env=env, text=True).strip()

        git("clone", "-q", "-b", start or branch, site.clone_url(project, project.owner), ".")
        for name, text in files.items():
            Path(folder, name).unlink() if text is None else Path(folder, name).write_text(text)
        git("add", "-A")
        git("commit", "-qm", "Change")
        git("push", "-qf", "origin", f"HEAD:refs/heads/{branch}")
        return git("rev-parse", "HEAD")
