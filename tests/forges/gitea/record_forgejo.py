"""Records a real Forgejo's webhooks for `test_forgejo_recording.py`.

Run it as `FORGEJO_BIN=PATH python -m tests.forges.gitea.record_forgejo`. The recording also has
the API's answers at the story's end, since a webhook leaves out much of what happened.
"""

import gzip
import json
from pathlib import Path

from tests.forges.scene import FILE, serving
from tests.support import installed, network
from tests.support.forge_site import WEBHOOK_SECRET, GiteaSite
from tests.support.gitea import Gitea
from tests.support.waiting import until

RECORDING = Path(__file__).parent / "webhooks/forgejo-11.json.gz"


def record(gitea):
    site, heard, kept = GiteaSite(gitea), [], {}
    alice, bob, bot = (site.create_user(login=login) for login in ("alice", "bob", "bot"))
    project = site.create_repo(alice, bob, bot, name="widgets")
    repo = f"/repos/{project.name}"

    def take(path, headers, body):
        heard.append({"headers": headers, "body": body.decode()})
        return 202, {}, b""

    def keep(name, kind):
        def found():
            return [each for each in heard if each["headers"]["x-forgejo-event-type"] == kind]

        kept[name] = until(found, kind)[0]
        heard.remove(kept[name])

    with serving(take) as url:
        events = ("issues", "issue_comment", "pull_request", "push")
        site.commit(project, FILE, "1\n2\n3\n", new_branch="topic")
        gitea.create_webhook(project.name, url, secret=WEBHOOK_SECRET, events=events)
        issue = site.open_issue(alice, project, "@bot the task")
        keep("issue", "issues")
        comment = site.comment(alice, issue, "@bot <fix> & 修复\r\nit")
        keep("comment", "issue_comment")
        site.edit(bob, comment, "@bot something else")
        keep("edit", "issue_comment")
        site.assign(alice, issue, bot)
        keep("assignment", "issue_assign")
        site.label(bob, issue, "bug")
        keep("label", "issue_label")

        pull = site.open_pull(bob, project, "topic", "@bot the change")
        keep("pull", "pull_request")
        path = f"{repo}/pulls/{pull.number}"
        gitea.api("POST", f"{path}/requested_reviewers", {"reviewers": ["bot"]}, user=bob)
        keep("review request", "pull_request_review_request")
        site.comment(alice, pull, "@bot on the pull request")
        keep("pull comment", "pull_request_comment")
        (note,) = site.review(alice, pull, inline=[(FILE, 2, "@bot this line")])
        keep("inline", "pull_request_review_comment")
        site.reply_inline(bob, note, "@bot a reply")
        keep("inline reply", "pull_request_comment")
        site.review(alice, pull, "@bot not yet", verdict="request_changes")
        keep("review", "pull_request_review_rejected")
        heard.clear()
        site.commit(project, "NEWS", "news\n", branch="topic")
        keep("push", "push")
        keep("push to the pull request", "pull_request_sync")
        merge = ("POST", f"/api/v1{path}/merge", {"Do": "merge"})
        until(lambda: gitea.request(*merge, user=alice).is_success, "the merge", pause=0.3)
        keep("merge", "pull_request")

    paths = ["/user", f"/repositories/{project.id}", repo, path, f"{path}/reviews"]
    paths += [f"{path}/reviews/{each['id']}/comments" for each in gitea.api("GET", paths[-1])]
    for topic in (issue, pull):
        paths += [f"{repo}/issues/{topic.number}{more}" for more in ("", "/comments", "/timeline")]
    return {"webhooks": kept, "api": {path: gitea.api("GET", path, user=bot) for path in paths}}


if __name__ == "__main__":
    assert Gitea.kind == "forgejo", "set FORGEJO_BIN"
    network.isolate()
    with Gitea(installed.in_place().forge) as server:
        RECORDING.write_bytes(gzip.compress(json.dumps(record(server)).encode(), mtime=0))
