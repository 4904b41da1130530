"""The fake GitHub with the rights of tokens, which are narrower than their accounts'."""

import base64
import re
from urllib.parse import parse_qs, urlsplit

from tests.support.fake_forge.web import Reply, error
from tests.support.fake_github import openapi
from tests.support.fake_github.site import GitHubSite

_WRITES = {"issues": "issues", "pulls": "pull_requests", "statuses": "statuses"}


class GitHubWithRights(GitHubSite):
    def __init__(self):
        super().__init__()
        self.scopes = "repo, workflow"
        self.fine_grained = {}
        """The one owner that each such token serves, and its permissions."""

    def fine_grained_token(self, person, owner, **permissions):
        token = self.user_of(person).token = f"github_pat_{self.new_id()}"
        self.fine_grained[token] = owner.login, permissions
        return token

    def register(self, link, *accounts):
        """Create an App as GitHub's form does when it is opened by this link."""
        query = parse_qs(urlsplit(link).query)
        bot, settings = self.create_app(*accounts)
        app = self.apps[settings["app_id"]]
        described = openapi._component("#/components/schemas/app-permissions")["properties"]
        app.permissions = {name: query.pop(name)[0] for name in query.keys() & described}
        assert all(level in described[name]["enum"] for name, level in app.permissions.items())
        if query.pop("webhook_active") == ["true"]:
            app.hook, app.events = {"url": query.pop("webhook_url")[0]}, query.pop("events[]")
        assert query.keys() == {"name", "url", "public"}
        return bot, settings

    def _holds(self, token, repo, permission, *levels):
        if token not in self.fine_grained:
            return True
        owner, permissions = self.fine_grained[token]
        return repo.owner.login == owner and permissions.get(permission) in levels

    def _answer_git(self, request, name, tail):
        login = base64.b64decode(request.headers.get("authorization", "").partition(" ")[2])
        token, repo = login.decode().partition(":")[2], self.named_repo(name)
        is_push = "receive-pack" in tail + request.raw_query
        if is_push and not self._holds(token, repo, "contents", "write"):
            return Reply(403, b"Permission denied.\n")
        return super()._answer_git(request, name, tail)

    def _answer_api(self, request):
        token, path = self._token(request), self._by_name(request.path.removeprefix("/api/v3"))
        if found := re.match(r"/repos/([^/]+/[^/]+)/(\w+)", path):
            repo, part = self.named_repo(found[1]), found[2]
            is_write = request.method == "POST" and part in _WRITES
            needs = (_WRITES[part], "write") if is_write else ("actions", "read", "write")
            if (is_write or part == "actions") and not self._holds(token, repo, *needs):
                raise error(403, "Resource not accessible by personal access token")
            if is_write and request.json == {}:
                raise error(422, "Invalid request.")
        reply = super()._answer_api(request)
        if token.startswith("ghp_"):
            reply.headers["X-OAuth-Scopes"] = self.scopes
        if self.token_expiry:
            reply.headers["GitHub-Authentication-Token-Expiration"] = self.token_expiry
        return reply
