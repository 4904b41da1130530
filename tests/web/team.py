"""A forge with an OAuth application, two people with a repository each, and their browsers."""

import re
from contextlib import asynccontextmanager
from html import unescape

import httpx

from forgebot.store.tables import RepoRow
from tests.support.fake_forge.oauth import DEVELOPER, REPORTER
from tests.support.gitea import NO_TLS
from tests.web import stage

PUBLIC = "http://bot.test"
"""Nothing is sent there: `Browser` stands in for the proxy."""


def register(site, owner, redirect):
    """Returns the settings of a new OAuth application."""
    if site.kind in ("github", "gitlab"):
        made = site.client
    else:
        wanted = {"name": "forgebot", "redirect_uris": [redirect], "confidential_client": True}
        made = site.gitea.api("POST", "/user/applications/oauth2", wanted, user=owner)
    return {"oauth_client_id": made["client_id"], "oauth_client_secret": made["client_secret"]}


def set_right(site, project, person, right):
    """`right` is write, read or None."""
    path = f"/repos/{project.name}/collaborators/{person.login}"
    if site.kind in ("github", "gitlab"):
        site.set_level(project, person, {"write": DEVELOPER, "read": REPORTER, None: 0}[right])
    elif right:
        site.gitea.api("PUT", path, {"permission": right})
    else:
        site.gitea.api("DELETE", path)


class Team:
    """Alice and Bob are allowed users, and Carol is not. Olga owns the repositories."""

    def __init__(self, site, serve, prefix=""):
        self.site, self._serve, self.public = site, serve, PUBLIC + prefix
        self.olga, self.alice, self.bob, self.carol = map(
            site.create_user, ("olga", "alice", "bob", "carol")
        )
        self.bot = site.create_bot()
        self.hers, self.his = (
            site.create_repo(self.olga, self.bot, person, name=name, private=True, empty=True)
            for person, name in ((self.alice, "widgets"), (self.bob, "covert"))
        )
        self.forge = site.config(
            self.bot,
            allowed_users=[self.alice.login, self.bob.login],
            allowed_repos=["*"],
            **register(site, self.olga, f"{self.public}/login/home/callback"),
        )

    async def start(self, **tables):
        """Starts a gateway. Each further one shares the first's database."""
        tables = {"forges": {"home": self.forge}, **tables}
        self.web = await self._serve(public_url=self.public, tables=tables)
        return self.web

    async def work(self, project, name, title="A task", author=None, **fields):
        """Opens an issue, with the thread `name` and its run `NAME-1`."""
        issue = self.site.open_issue(author or self.olga, project, title=title)
        thread, alias = stage.thread(
            issue.number, repo=project.name, id=name, title=title, run=f"{name}-1", **fields
        )
        thread.repo_id = alias.repo_id = project.id
        is_open = {"ended_at": None, "result": None} if fields.get("status") == "running" else {}
        run = stage.run(f"{name}-1", ("pi", 10, 20, 0.5), repo_id=project.id, **is_open)
        known = RepoRow(forge="home", id=project.id, name=project.name, allowed_as=project.name)
        await self.web.gateway.db.write(lambda tx: tx.merge(known))
        await self.web.add([thread, alias], run, stage.moment(f"{name}-1", "message", title))
        return issue

    @asynccontextmanager
    async def browser(self, person, *, signed_in=True):
        options = {"trust_env": False, "verify": NO_TLS, "timeout": 60}
        async with httpx.AsyncClient(base_url=self.web.http.base_url, **options) as http:
            browser = Browser(self, person, http)
            if signed_in:
                await browser.sign_in()
            yield browser


class Browser:
    def __init__(self, team, person, http):
        self.team, self.person, self.http = team, person, http
        self.root = team.public.removeprefix(PUBLIC)

    async def get(self, path, **query):
        return await self.http.get(self.root + path, params=query or None)

    async def post(self, path, **form):
        return await self.http.post(self.root + path, data={"csrf": self.csrf, **form})

    async def runs(self):
        return {run["id"] for run in (await self.get("/v1/runs")).raise_for_status().json()["runs"]}

    async def consent(self, page="/"):
        """Follows the sign-in page's link, agrees on the forge, and returns the way back."""
        link = re.search(r'href="([^"]+)">Sign in with', (await self.get(page)).text)[1]
        there = (await self.http.get(unescape(link).removeprefix(PUBLIC))).headers["location"]
        site = self.team.site
        with httpx.Client(base_url=site.url, trust_env=False, verify=NO_TLS, timeout=60) as forge:
            if site.kind in ("github", "gitlab"):
                forge.cookies["user"] = self.person.id
            else:
                login = {"user_name": self.person.login, "password": site.gitea.password}
                forge.post("/user/login", data=login)
            answer = forge.get(there)
            if not answer.is_redirect:
                fields = re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', answer.text)
                form = {name: unescape(value) for name, value in fields} | {"granted": "true"}
                answer = forge.post("/login/oauth/grant", data=form)
        return answer.headers["location"].removeprefix(PUBLIC)

    async def sign_in(self, page="/"):
        """Returns the page that the browser ends up on."""
        shown = await self.http.get(await self.consent(page), follow_redirects=True)
        self.csrf = re.search(r'name="csrf" value="(\w+)"', shown.text)[1]
        return shown
