"""The fake GitHub and GitLab with an OAuth application, and members who may only read."""

import base64
import hashlib
import re
import secrets
from urllib.parse import parse_qs, parse_qsl, urlencode

from tests.support.fake_forge.web import Reply, error
from tests.support.fake_github import GitHubSite
from tests.support.fake_github import shapes as github_shapes
from tests.support.fake_gitlab import GitLabSite
from tests.support.fake_gitlab import shapes as gitlab_shapes

GUEST, REPORTER, DEVELOPER = 10, 20, 30
TOKEN_SECONDS = 7200


class WithOAuth:
    """A code and a refresh token each work once. The cookie `user` says who is at the browser."""

    def __init__(self):
        super().__init__()
        self.client = {"client_id": "the-client", "client_secret": secrets.token_hex(16)}
        self.levels = {}
        """By repository and user, the level of a member who cannot write."""
        self.codes, self.access_tokens, self.refresh_tokens = {}, {}, {}

    def set_level(self, project, person, level):
        repo, user = self.repo_of(project), self.user_of(person)
        repo.writers = [each for each in repo.writers if each is not user]
        repo.writers += [user] * (level == DEVELOPER)
        self.levels[repo, user] = level

    def level(self, user, repo):
        return DEVELOPER if self.may_write(user, repo) else self.levels.get((repo, user), 0)

    def may_read(self, user, repo):
        return super().may_read(user, repo) or self.level(user, repo) > 0

    def revoke_application(self):
        self.access_tokens.clear()
        self.refresh_tokens.clear()

    def holder(self, token):
        user, expiry = self.access_tokens.get(token, (None, 0))
        return user if self.now() < expiry else super().holder(token)

    def answer(self, request):
        if request.path == self.authorize_path:
            return self._authorize(request)
        if request.path == self.token_path:
            return self._issue(request)
        return super().answer(request)

    def _authorize(self, request):
        asked, code = request.query, secrets.token_hex(10)
        assert asked["client_id"] == self.client["client_id"]
        assert (asked["response_type"], asked["code_challenge_method"]) == ("code", "S256")
        assert asked.get("scope", "") == self.scope
        user = self.users[int(re.search(r"\buser=(\d+)", request.headers["cookie"])[1])]
        self.codes[code] = user, asked
        back = f"{asked['redirect_uri']}?{urlencode({'code': code, 'state': asked['state']})}"
        return Reply(302, headers={"Location": back})

    def _issue(self, request):
        assert request.headers["accept"] == "application/json"
        form = dict(parse_qsl(request.body.decode()))
        if not self.client.items() <= form.items():
            return self.wrong_client
        if form["grant_type"] == "refresh_token":
            user = self.refresh_tokens.pop(form["refresh_token"], None)
        else:
            user, asked = self.codes.pop(form["code"], (None, {}))
            digest = hashlib.sha256(form["code_verifier"].encode()).digest()
            proof = base64.urlsafe_b64encode(digest).decode().rstrip("=")
            given = {"code_challenge": proof, "redirect_uri": form["redirect_uri"]}
            user = user if given.items() <= asked.items() else None
        if user is None:
            return self.wrong_grant
        access, refresh = secrets.token_hex(20), secrets.token_hex(20)
        self.access_tokens[access] = user, self.now() + TOKEN_SECONDS
        self.refresh_tokens[refresh] = user
        return Reply(200, {"access_token": access, "refresh_token": refresh, "scope": self.scope})


class GitHubWithOAuth(WithOAuth, GitHubSite):
    authorize_path, token_path = "/login/oauth/authorize", "/login/oauth/access_token"
    scope = ""
    wrong_client = Reply(200, {"error": "incorrect_client_credentials"})
    wrong_grant = Reply(200, {"error": "bad_verification_code"})

    def _dispatch(self, request, path):
        if self._token(request) in self.access_tokens:
            assert path == "/user", "a token with no scope sees no private repository"
        if not (found := re.fullmatch(r"/repos/(.+)/collaborators/(.+)/permission", path)):
            return super()._dispatch(request, path)
        self._sign_in(request)
        repo, user = self._open_repo(request, found[1], ""), self.named_user(found[2])
        if not self.may_write(request.user, repo):
            raise error(403, "Must have push access to view collaborator permission.")
        word = "write" if repo.is_writer(user) else "read" if self.may_read(user, repo) else "none"
        return Reply(200, {"permission": word, "role_name": word, "user": github_shapes.user(user)})


class GitLabWithOAuth(WithOAuth, GitLabSite):
    authorize_path, token_path = "/oauth/authorize", "/oauth/token"
    scope = "read_api"
    wrong_client = Reply(401, {"error": "invalid_client"})
    wrong_grant = Reply(400, {"error": "invalid_grant"})

    def answer(self, request):
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        found = re.fullmatch(r"/api/v4/projects/(\d+)/(.+)", request.path)
        if not (found and token in self.access_tokens and self.holder(token)):
            return super().answer(request)
        user = request.user = self.holder(token)
        repo, rest = self._open_project(request, found[1]), found[2]
        level = self.level(user, repo)
        if rest == f"members/all/{user.id}" and level:
            return Reply(200, gitlab_shapes.user(user) | {"access_level": level})
        if rest == "repository/branches":
            return Reply(200, []) if level >= REPORTER or not repo.private else error(403, "403")
        if rest not in gitlab_shapes.PLURALS.values():
            return error(404, "404 Not found")
        numbers = parse_qs(request.raw_query)["iids[]"]
        shown = [
            each
            for each in repo.threads
            if gitlab_shapes.PLURALS[each.kind] == rest and str(each.number) in numbers
            if not each.confidential or level >= REPORTER or user in (each.author, *each.assignees)
        ]
        return self.page(request, shown, lambda each: gitlab_shapes.thread(self, each))
