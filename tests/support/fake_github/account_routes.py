"""The API for users, teams, Apps, lists of repositories and hooks."""

import secrets

from tests.support.fake_forge.records import Hook, stamp
from tests.support.fake_forge.web import Reply, Routes, error, first
from tests.support.fake_github import shapes

route = Routes()
app_route = Routes()
"""Those that take an App's own token."""


def _installation(record):
    shape = {"id": record.id, "app_id": record.app.id, "account": shapes.user(record.account)}
    return shape | {"permissions": record.permissions}


def _installations(site, request):
    return [each for each in site.installations if each.app is request.user]


@app_route("GET", "/app")
def app(site, request):
    shape = {"id": request.user.id, "slug": request.user.slug, "name": request.user.slug}
    return shape | {"permissions": request.user.permissions, "events": request.user.events}


@app_route("GET", "/app/hook/config")
@app_route("PATCH", "/app/hook/config")
def app_hook(site, request):
    if not request.user.hook:
        raise error(404, "Not Found")
    request.user.hook |= request.json
    return request.user.hook | {"secret": "********"}


@app_route("GET", "/app/installations")
def installations(site, request):
    return site.page(request, _installations(site, request), _installation)


@app_route("GET", "/repos/{owner}/{name}/installation")
def installation_of(site, request, owner, name):
    found = (each for each in _installations(site, request) if each.account.login == owner)
    return _installation(first(found))


@app_route("POST", "/app/installations/{number}/access_tokens")
def issue_token(site, request, number):
    installation = first(each for each in _installations(site, request) if each.id == int(number))
    token = "ghs_" + ".".join(secrets.token_urlsafe(128) for _ in range(3))
    site.app_tokens[token] = installation, site.now() + 3600
    return Reply(201, {"token": token, "expires_at": stamp(site.now() + 3600)})


@route("GET", "/installation/repositories")
def installed_repos(site, request):
    found = [repo for repo in site.repos.values() if site.may_write(request.user, repo)]
    return site.page(request, found, lambda repo: shapes.repo(site, repo), "repositories")


@route("GET", "/rate_limit")
def rate_limit(site, request):
    return {}


def _person(site, request):
    if site.author(request) is not request.user:
        raise error(403, "Resource not accessible by integration")
    return request.user


@route("GET", "/user")
def me(site, request):
    return shapes.user(_person(site, request))


@route("GET", "/user/repos")
def my_repos(site, request):
    found = [repo for repo in site.repos.values() if repo.is_writer(_person(site, request))]
    return site.page(request, found, lambda repo: shapes.repo(site, repo))


@route("GET", "/user/{number}")
def user_by_id(site, request, number):
    return shapes.user(first(user for user in site.users.values() if user.id == int(number)))


@route("GET", "/users/{login}")
def user_by_name(site, request, login):
    return shapes.user(site.named_user(login))


@route("GET", "/users/{login}/repos")
def public_repos(site, request, login):
    owner = site.named_user(login)
    found = [repo for repo in site.repos.values() if repo.owner is owner and not repo.private]
    return site.page(request, found, lambda repo: shapes.repo(site, repo))


def _team(site, request, org, slug):
    if site.author(request) is not request.user and request.user.account.login != org:
        raise error(404, "Not Found")
    return site.named_user(f"{org}/{slug}")


@route("GET", "/orgs/{org}/teams/{slug}")
def team(site, request, org, slug):
    organization = {"id": site.named_user(org).id, "login": org}
    return {"id": _team(site, request, org, slug).id, "slug": slug, "organization": organization}


@route("GET", "/orgs/{org}/teams/{slug}/memberships/{login}")
def membership(site, request, org, slug, login):
    members = _team(site, request, org, slug).members
    member = first(each for each in members if each is site.named_user(login))
    return {"role": "member", "state": "pending" if member in site.invited else "active"}


def _hooks(site, request, repo, org):
    holder = repo or site.named_user(org)
    if not (repo.is_admin(request.user) if repo else holder.admin is request.user):
        raise error(404, "Not Found")
    return holder.hooks


def _configure(hook, body):
    """A new `config` replaces the old one, secret included."""
    hook.active, hook.events = body.get("active", hook.active), set(body.get("events", hook.events))
    if config := body.get("config"):
        hook.url, hook.secret = config["url"], config.get("secret")
        hook.form = config.get("content_type", "form") == "form"
    return shapes.hook(hook)


@route("GET", "/repos/{repo}/hooks", "/orgs/{org}/hooks")
def hooks(site, request, repo=None, org=None):
    return site.page(request, _hooks(site, request, repo, org), shapes.hook)


@route("POST", "/repos/{repo}/hooks", "/orgs/{org}/hooks")
def add_hook(site, request, repo=None, org=None):
    hook = Hook(id=site.new_id(), events={"push"})
    _hooks(site, request, repo, org).append(hook)
    return Reply(201, _configure(hook, request.json))


@route("PATCH", "/repos/{repo}/hooks/{number}", "/orgs/{org}/hooks/{number}")
def change_hook(site, request, number, repo=None, org=None):
    found = (hook for hook in _hooks(site, request, repo, org) if hook.id == int(number))
    return _configure(first(found), request.json)
