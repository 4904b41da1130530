"""A deployment, with the steps by which people follow a delivery."""

import base64
import re
import textwrap

from forgebot.features.delivery.policy import FILE
from tests.support.deployment import Deployment
from tests.support.waiting import PATIENCE, until

PLAN = "## Intent\nGreet.\n## Plan\nWrite src/app.\n## Stop-loss\nTwo rounds."
CLEAN = '{"findings": []}'
POLICY = """
[delivery]
verify = [["grep", "good", "src/app"]]
plan = false
allowed_paths = ["src/**"]
"""


def push(text, path="src/app"):
    return (
        f'mkdir -p "$(dirname {path})" && echo {text} > {path} && git add -A && '
        "git commit -qm Change && git push -q origin HEAD"
    )


# Each repository has a script for each step.
AGENT = """
    step=$(grep -om1 -E '(planning|building|fixing|review) step' <<< "$PROMPT" | head -1)
    own="$SHARED/$(cut -d/ -f5 <<< "$FORGEBOT_LOCATION").${step% step}"
    printf '%s\\0' "$PROMPT" >> "$own.prompts"
    ROUND=$(tr -cd '\\0' < "$own.prompts" | wc -c)
    . "$own"
"""


class Delivering(Deployment):
    def repository(self, policy=POLICY, **steps):
        """A fresh one, which becomes `project`. `other` is the step of an ordinary request."""
        self.project = self.site.create_repo(self.alice, self.bot)
        self.site.add_webhook(self.project, f"{self.url}/webhooks/home")
        if policy:
            self.put(FILE, policy)
        self.steps(**steps)

    def steps(self, **steps):
        usual = {
            "planning": f"echo '{PLAN}'",
            "building": f"{push('good')}; echo Built.",
            "review": f"echo '{CLEAN}'",
        }
        for step, script in (usual | steps).items():
            self._script(step).write_text(textwrap.dedent(script))

    def _script(self, step):
        return self.shared / f"{self.project.name.split('/')[1]}.{step.replace('other', '')}"

    def prompts(self, step):
        path = self._script(f"{step}.prompts")
        return path.read_text().split("\0")[:-1] if path.exists() else []

    def forge_api(self, method, path, body=None):
        return self.site.gitea.api(
            method, f"/repos/{self.project.name}{path}", body, user=self.alice
        )

    def put(self, path, text, branch="main"):
        """Alice commits a file, new or not."""
        url = f"/repos/{self.project.name}/contents/{path}"
        old = self.site.gitea.request(
            "GET", f"/api/v1{url}", params={"ref": branch}, user=self.alice
        )
        body = {"content": base64.b64encode(text.encode()).decode(), "branch": branch}
        body |= {"sha": old.json()["sha"]} if old.is_success else {}
        method = "PUT" if old.is_success else "POST"
        return self.forge_api(method, f"/contents/{path}", body)["commit"]["sha"]

    def own_pull(self, path="src/app", text="good"):
        self.site.commit(self.project, path, text, new_branch="topic")
        return self.site.open_pull(self.alice, self.project, "topic")

    def pull_for(self, issue):
        return until(
            lambda: self.site.pulls(self.project).get(f"forgebot/{issue.number}"), pause=0.2
        )

    def delivery(self, topic):
        found = self.api("GET", "/v1/deliveries", params={"thread": self.ref(topic)}).json()
        latest = found.get("deliveries", [])[:1]
        return self.api("GET", f"/v1/deliveries/{latest[0]['id']}").json() if latest else {}

    def at(self, topic, stage, **fields):
        """Wait for that stage, and until its question stands in the thread."""
        seen = {}

        def has_arrived():
            seen.update(self.delivery(topic))
            return {"stage": stage, **fields}.items() <= seen.items() and self._is_posted(seen)

        try:
            until(has_arrived, stage, 2 * PATIENCE, 0.2)
        except AssertionError:
            raise AssertionError(f"not {stage} {fields}, but {seen}") from None
        return seen

    def _is_posted(self, delivery):
        with self.database() as db:
            posted = db.execute("SELECT key FROM posts WHERE remote_id IS NOT NULL").fetchall()
        return not delivery["question"] or (f"question:{delivery['question']}",) in posted

    def said(self, topic, pattern):
        def matching():
            return [text for text in self.answers(topic) if re.search(pattern, text)]

        return until(matching, f"a comment with {pattern}", pause=0.2)[-1]

    def is_merged(self, pull):
        return self.forge_api("GET", f"/pulls/{pull.number}")["merged"]

    def reviews(self, pull):
        """Gitea also lists each request for a review, and those are left out."""
        listed = self.forge_api("GET", f"/pulls/{pull.number}/reviews")
        return [each for each in listed if each["state"] != "REQUEST_REVIEW"]

    def vouched(self, commit):
        statuses = self.forge_api("GET", f"/commits/{commit}/status")["statuses"]
        return {each["context"]: each["status"] for each in statuses or ()}
