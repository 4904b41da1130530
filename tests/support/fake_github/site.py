"""The fake GitHub: who may ask, how answers are framed, and how reviews come about."""

import hashlib
import json
import re
import uuid
from urllib.parse import quote

from tests.support.fake_forge.people import FakeSite, locked
from tests.support.fake_forge.records import Step
from tests.support.fake_forge.web import Reply, Server, error, first, page_of
from tests.support.fake_github import apps, graphql, openapi, webhooks
from tests.support.fake_github.account_routes import app_route
from tests.support.fake_github.code_routes import route
from tests.support.forge_site import Person, fresh


class GitHubSite(FakeSite):
    kind = "github"
    pull_refs = "refs/pull"
    pace = 15
    token_prefix = "ghp_"
    all_events = webhooks.EVENTS

    def __init__(self):
        super().__init__()
        self.api_url = f"{self.url}/api/v3"
        self.api_host = Server(self._answer_api, self.now, self.problems)
        """The API again, at the root of its own origin, as on github.com."""
        self.apps, self.app_tokens, self.installations, self.invited = {}, {}, [], []
        self.spent_until = {}
        """When the primary rate limit of a user or an installation resets."""

    def __exit__(self, *details):
        self.api_host.close()
        super().__exit__(*details)

    # Apps

    @locked
    def create_app(self, *accounts):
        """Returns its bot user, and the settings that replace the token."""
        slug = fresh("app")
        app = apps.App(id=self.new_id(), slug=slug, bot=self.add_user(f"{slug}[bot]", kind="Bot"))
        self.apps[app.id] = app
        for account in accounts:
            self.install(app.id, account)
        return Person(str(app.bot.id), app.bot.login, None), {"app_id": app.id, "app_key": app.key}

    @locked
    def install(self, app_id, account):
        made = apps.Installation(
            id=self.new_id(), app=self.apps[app_id], account=self.user_of(account)
        )
        self.installations.append(made)
        return made

    def holder(self, token):
        installation, expiry = self.app_tokens.get(token, (None, 0))
        return installation if self.now() < expiry else super().holder(token)

    def may_write(self, user, repo):
        if isinstance(user, apps.Installation):
            return user.account is repo.owner
        return super().may_write(user, repo)

    def author(self, request):
        return request.user.app.bot if isinstance(request.user, apps.Installation) else request.user

    # Serving

    def answer(self, request):
        if request.path.startswith("/api/"):
            return self._answer_api(request)
        return self._answer_upload(request)

    @locked
    def _answer_api(self, request):
        if "user-agent" not in request.headers:
            raise error(403, "Please make sure your request has a User-Agent header")
        assert request.headers.get("x-github-api-version", "2022-11-28") == "2022-11-28"
        if request.path in ("/api/graphql", "/graphql"):
            self._sign_in(request)
            return Reply(200, graphql.answer(self, request))
        path = self._by_name(request.path.removeprefix("/api/v3"))
        described = openapi.operation(request.method, path)
        openapi.check_request(described, request)
        try:
            reply = self._dispatch(request, path)
        except Reply as raised:
            reply = raised
        if request.method == "GET" and reply.status == 200:
            seen = json.dumps([reply.body, request.headers["authorization"]]).encode()
            reply.headers["ETag"] = tag = f'W/"{hashlib.sha256(seen).hexdigest()}"'
            if request.headers.get("if-none-match") == tag:
                reply = Reply(304, headers={"ETag": tag})
        reply.body = openapi.checked_reply(described, reply)
        return reply

    def _by_name(self, path):
        """GitHub takes ids in place of names, and its description has only the routes by name."""
        if found := re.fullmatch(r"/repositories/(\d+)(.*)", path):
            repo = first(each for each in self.repos.values() if each.id == int(found[1]))
            return f"/repos/{repo.name}{found[2]}"
        if found := re.fullmatch(r"/organizations/(\d+)/team/(\d+)(.*)", path):
            org, slug = self.users[int(found[2])].login.split("/")
            assert self.named_user(org).id == int(found[1])
            return f"/orgs/{org}/teams/{slug}{found[3]}"
        return path

    def _token(self, request):
        return request.headers.get("authorization", "").partition(" ")[2]

    def _sign_in(self, request):
        request.user = self.holder(self._token(request))
        if not request.user:
            raise error(401, "Bad credentials")
        reset = self.spent_until.get(request.user.id, 0)
        if self.now() < reset and not request.path.endswith("/rate_limit"):
            headers = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(reset)}
            raise error(403, "API rate limit exceeded", **headers)

    def _dispatch(self, request, path):
        repo = None
        if re.fullmatch(r"/app(/.*)?|/repos/.*/installation", path):
            request.user = self.apps[apps.issuer(self._token(request), self.now())]
            routes = app_route
        else:
            self._sign_in(request)
            routes = route
            if found := re.fullmatch(r"/repos/([^/]+/[^/]+)(.*)", path):
                repo, path = self._open_repo(request, *found.groups()), f"/repos/-{found[2]}"
        handler, parts = routes.find(request.method, path)
        reply = handler(self, request, **parts | ({"repo": repo} if repo else {}))
        return reply if isinstance(reply, Reply) else Reply(200, reply)

    def _open_repo(self, request, name, rest):
        repo = self.named_repo(name)
        if not repo or not self.may_read(request.user, repo):
            raise error(404, "Not Found")
        if repo.name.lower() != name.lower():
            raise error(
                301, "Moved Permanently", Location=f"{self.api_url}/repositories/{repo.id}{rest}"
            )
        if request.method != "GET" and repo.archived:
            raise error(403, "Repository was archived so is read-only.")
        is_app = isinstance(request.user, apps.Installation)
        if request.method != "GET" and is_app and not self.may_write(request.user, repo):
            raise error(403, "Resource not accessible by integration")
        return repo

    def page(self, request, items, shape, key=None):
        chosen, headers = page_of(
            request, items, f"http://{request.headers['host']}{request.path}", 30
        )
        listed = [shape(item) for item in chosen]
        return Reply(200, {"total_count": len(items), key: listed} if key else listed, headers)

    # Attachments

    def keep_upload(self, upload):
        is_image = upload.name.endswith(".png")
        tail = (
            f"assets/{uuid.uuid4()}" if is_image else f"files/{self.new_id()}/{quote(upload.name)}"
        )
        self.uploads[f"/user-attachments/{tail}"] = upload
        return f"{self.url}/user-attachments/{tail}"

    def render(self, text):
        """Only the images, whose addresses are signed for a few minutes."""
        found = re.findall(r"/user-attachments/assets/([\w-]+)", text)
        return "".join(
            f'<img src="{self.url}/signed/7-{name}.png?jwt=a.b&amp;v=4">' for name in found
        )

    def _answer_upload(self, request):
        signed = re.fullmatch(r"/signed/7-([\w-]+)\.png", request.path)
        upload = self.uploads.get(
            f"/user-attachments/assets/{signed[1]}" if signed else request.path
        )
        # Of all tokens, only a classic one opens a private repository's attachments.
        user = super().holder(self._token(request))
        if upload and signed and request.query == {"jwt": "a.b", "v": "4"}:
            return Reply(200, upload.content)
        if upload and self.may_read(user, upload.repo):
            return self.redirect_to_storage(upload.content)
        return Reply(404)

    # Issues and reviews

    def next_number(self, repo, kind):
        return len(repo.threads) + 1

    def announce_thread(self, thread, action, actor, previous=None):
        if action == "retitled":
            thread.steps.append(
                Step(id=self.new_id(), action="renamed", actor=actor, created=self.now())
            )
        webhooks.about_thread(self, thread, action, actor, previous)

    def announce_check(self, repo, result):
        webhooks.about_check(self, repo, result)

    def announce_note(self, note, action, actor, previous=None):
        if action == "edited" and note.kind != "comment":
            self.touch(note.thread)
        webhooks.about_note(self, note, action, actor, previous)

    def add_reaction(self, writing, user, name):
        is_new = (user, name) not in writing.reactions
        writing.reactions += [(user, name)] * is_new
        return is_new

    def start_review(self, thread, author, inline, root=None):
        hidden = {"quietly": True, "pending": True}
        review = self.add_note(thread, "review", author, "", **hidden)
        hidden |= {"review": review, "root": root}
        notes = [
            self.add_note(thread, "inline", author, text, path=path, line=line, **hidden)
            for path, line, text in inline
        ]

        def submit(text, verdict):
            # Inline comments keep the time at which they were drafted.
            review.body, review.verdict, review.created = text, verdict, self.now()
            for note in (review, *notes):
                note.pending, note.updated = False, review.created
            self.touch(thread)
            for note in (review, *notes):
                self.announce_note(note, "created", author)
            if notes and not root:
                self.announce_note(review, "edited", author)
            return notes

        return submit

    def add_reply(self, root, author, body):
        """Every reply comes in a review of its own."""
        submit = self.start_review(root.thread, author, [(root.path, root.line, body)], root)
        return submit("", "comment")[0]
