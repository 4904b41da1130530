"""GitLab's REST API."""

import secrets
from email import message_from_bytes, policy
from functools import partial

from tests.support.fake_forge.records import Hook, Upload, moment
from tests.support.fake_forge.web import Reply, Routes, error, first
from tests.support.fake_gitlab import shapes, webhooks

route = Routes()
PROJECT = "/projects/{repo}"
THREADS = PROJECT + "/(?P<kind>issues|merge_requests)"
THREAD = THREADS + "/{thread}"


def _group(site, name):
    groups = (user for user in site.users.values() if user.kind != "User")
    return first(each for each in groups if name.lower() in (str(each.id), each.login.lower()))


@route("GET", "/user")
def me(site, request):
    address = f"{request.user.id}-{request.user.login}@users.noreply.127.0.0.1"
    return shapes.user(request.user) | {"commit_email": address}


@route("GET", "/personal_access_tokens/self")
def own_token(site, request):
    return {"scopes": ["api"], "expires_at": site.token_expiry}


@route("GET", "/users")
def users(site, request):
    people = [user for user in site.users.values() if user.kind == "User"]
    found = [user for user in people if user.login.lower() == request.query["username"].lower()]
    return site.page(request, found, shapes.user)


@route("GET", "/users/{number}")
def one_user(site, request, number):
    return shapes.user(first(user for user in site.users.values() if user.id == int(number)))


@route("GET", "/groups/{name}")
def one_group(site, request, name):
    return {"id": (group := _group(site, name)).id, "full_path": group.login}


@route("GET", "/groups/{name}/members/{number}")
def member(site, request, name, number):
    found = first(user for user in _group(site, name).members if user.id == int(number))
    return shapes.user(found) | {"access_level": 30}


@route("GET", "/projects", "/groups/{group}/projects", "/users/{login}/projects")
def projects(site, request, group=None, login=None):
    found = [repo for repo in site.repos.values() if site.may_read(request.user, repo)]
    if request.query.get("membership") == "true":
        found = [repo for repo in found if repo.is_writer(request.user)]
    if request.query.get("archived") == "false":
        found = [repo for repo in found if not repo.archived]
    if group or login:
        owner = _group(site, group) if group else site.named_user(login)
        below = f"{owner.login}/" if request.query.get("include_subgroups") == "true" else "\0"
        found = [repo for repo in found if repo.owner is owner or repo.name.startswith(below)]
    return site.page(request, found, partial(shapes.project, site))


@route("GET", PROJECT)
def one_project(site, request, repo):
    return shapes.project(site, repo) | {"runners_token": shapes.RUNNERS_TOKEN}


def _hooks(site, request, repo, group):
    holder = repo or _group(site, group)
    if not (repo.is_admin(request.user) if repo else holder.admin is request.user):
        raise error(403, "403 Forbidden")
    return holder.hooks


def _hook(site, hook):
    flags = {event: event in hook.events for event in (*webhooks.EVENTS, "push_events")}
    signs = {"signing_token_present": bool(hook.signing_token)} if site.can_sign else {}
    return {"id": hook.id, "url": hook.url, **flags, **signs}


def _configure(site, hook, body):
    hook.url, hook.secret = body["url"], body.get("token", hook.secret)
    if site.can_sign:
        hook.signing_token = body.get("signing_token", hook.signing_token)
    hook.events = {name for name in (*hook.events, *body) if name.endswith("_events")}
    hook.events -= {name for name, value in body.items() if value is False}
    return _hook(site, hook)


@route("GET", PROJECT + "/hooks", "/groups/{group}/hooks")
def hooks(site, request, repo=None, group=None):
    return site.page(request, _hooks(site, request, repo, group), partial(_hook, site))


@route("POST", PROJECT + "/hooks", "/groups/{group}/hooks")
def add_hook(site, request, repo=None, group=None):
    hook = Hook(id=site.new_id(), events={"push_events"})
    _hooks(site, request, repo, group).append(hook)
    return Reply(201, _configure(site, hook, request.json))


@route("PUT", PROJECT + "/hooks/{number}", "/groups/{group}/hooks/{number}")
def change_hook(site, request, number, repo=None, group=None):
    found = (hook for hook in _hooks(site, request, repo, group) if hook.id == int(number))
    return _configure(site, first(found), request.json)


@route("GET", THREADS)
def threads(site, request, repo, kind):
    query = request.query
    found = [each for each in repo.threads if shapes.PLURALS[each.kind] == kind]
    if "updated_after" in query:
        found = [each for each in found if each.updated >= moment(query["updated_after"])]
    for name in {"state", "source_branch", "target_branch"} & query.keys():
        found = [each for each in found if query[name] in ("all", shapes.thread(site, each)[name])]
    field = query.get("order_by", "created_at").removesuffix("_at")
    found.sort(key=lambda each: getattr(each, field), reverse=query.get("sort", "desc") == "desc")
    return site.page(request, found, partial(shapes.thread, site))


@route("POST", THREADS)
def add_thread(site, request, repo, kind):
    body, fields = request.json, {}
    if kind == "merge_requests":
        fields = {"head_repo": repo, "branch": body["source_branch"], "base": body["target_branch"]}
        if not {fields["branch"], fields["base"]} <= repo.git.branches().keys():
            raise error(400, {"source_branch": ["does not exist"]})
        if any(not each.closed and fields.items() <= vars(each).items() for each in repo.threads):
            raise error(409, ["Another open merge request already exists for this source branch"])
    text = site.run_commands(body.get("description", ""))
    made = site.add_thread(
        repo, "pull" if fields else "issue", request.user, body["title"], text, **fields
    )
    return Reply(201, shapes.thread(site, made))


@route("GET", THREAD)
def one_thread(site, request, thread):
    pipeline = {"head_pipeline": site.pipelines.get(thread)} if thread.kind == "pull" else {}
    return shapes.thread(site, thread) | pipeline


@route("PUT", THREAD)
def edit_thread(site, request, thread):
    thread.title = request.json.get("title", thread.title)
    if "description" in request.json:
        site.rewrite(thread, site.run_commands(request.json["description"]), request.user)
    if "state_event" in request.json:
        site.change_state(thread, request.json["state_event"] == "reopen", request.user)
    if "reviewer_ids" in request.json:
        # It drops those who cannot see the project, and tells only those who are new.
        named = [user for user in site.users.values() if user.id in request.json["reviewer_ids"]]
        able = [user for user in named if site.may_read(user, thread.repo)]
        thread.review_requests += [user for user in able if user not in thread.reviewers]
        thread.reviewers = able
    for field in ("add_labels", "remove_labels"):
        for name in filter(None, request.json.get(field, "").split(",")):
            site.change_label(thread, name, request.user, remove=field == "remove_labels")
    return shapes.thread(site, thread)


def ask_again(site, request):
    """The one GraphQL mutation that the adapter uses."""
    assert "done: mergeRequestReviewerRereview(" in request.json["query"]
    given = request.json["variables"]
    threads = site.named_repo(given["path"]).threads
    [pull] = [each for each in threads if (each.kind, str(each.number)) == ("pull", given["iid"])]
    found = [each for each in pull.reviewers if f"gid://gitlab/User/{each.id}" == given["user"]]
    pull.review_requests += found
    return {"data": {"done": {"errors": [] if found else ["Reviewer not found"]}}}


@route("GET", PROJECT + "/labels")
def labels(site, request, repo):
    shaped = [{"id": n, "name": name, "description": None} for n, name in enumerate(repo.labels, 1)]
    return site.page(request, shaped, lambda label: label)


@route("GET", THREAD + "/resource_(?P<about>label|state)_events")
def events(site, request, thread, about):
    actions = ("labeled", "unlabeled") if about == "label" else ("closed", "reopened")
    return site.page(
        request, [each for each in thread.steps if each.action in actions], shapes.step
    )


def _notes(request, thread):
    return [
        note for note in thread.notes if not note.internal or thread.repo.is_writer(request.user)
    ]


def _note(request, thread, number):
    return first(note for note in _notes(request, thread) if note.id == int(number))


def _discussions(request, thread):
    found = {}
    for note in _notes(request, thread):
        found.setdefault(shapes.discussion_id(note), []).append(note)
    return found


@route("GET", THREAD + "/notes")
def notes(site, request, thread):
    step = 1 if request.query.get("sort") == "asc" else -1
    return site.page(request, _notes(request, thread)[::step], shapes.note)


@route("GET", THREAD + "/discussions")
def discussions(site, request, thread):
    return site.page(request, list(_discussions(request, thread).values()), shapes.discussion)


@route("GET", THREAD + "/notes/{number}")
def one_note(site, request, thread, number):
    return shapes.note(_note(request, thread, number))


@route("PUT", THREAD + "/notes/{number}")
def edit_note(site, request, thread, number):
    note = _note(request, thread, number)
    site.rewrite(note, site.run_commands(request.json["body"]), request.user)
    return shapes.note(note)


@route("POST", THREAD + "/notes", THREAD + "/discussions/{discussion}/notes")
def add_note(site, request, thread, discussion=None):
    site.check_writable(request.user, thread)
    if len(request.json["body"].encode()) > 1_000_000:
        raise error(400, "400 Bad request - Note is too long")
    if not (text := site.run_commands(request.json["body"])):
        return Reply(202, {"commands_changes": {}, "summary": ["Commands applied"]})
    if discussion:
        found = (
            notes for name, notes in _discussions(request, thread).items() if name == discussion
        )
        return Reply(201, shapes.note(site.add_reply(first(found)[0], request.user, text)))
    return Reply(201, shapes.note(site.add_note(thread, "comment", request.user, text)))


@route("POST", THREAD + "/award_emoji", THREAD + "/notes/{number}/award_emoji")
def award(site, request, thread, number=None):
    writing = _note(request, thread, number) if number else thread
    if getattr(writing, "kind", None) == "system":
        raise error(404, "404 Award Emoji Not Found")
    if (given := (request.user, request.json["name"])) in writing.reactions:
        raise error(404, "404 Award Emoji Name has already been taken Not Found")
    writing.reactions.append(given)
    if number:
        writing.updated = site.now()
    return Reply(201, {"id": site.new_id(), "name": request.json["name"]})


@route("POST", PROJECT + "/uploads")
def upload(site, request, repo):
    head = f"Content-Type: {request.headers['content-type']}\r\n\r\n".encode()
    [part] = message_from_bytes(head + request.body, policy=policy.HTTP).iter_parts()
    assert part.get_param("name", header="content-disposition") == "file"
    name = part.get_filename()
    url = site.keep_upload(Upload(repo=repo, name=name, content=part.get_payload(decode=True)))
    markdown = f"{'!' if name.endswith('.png') else ''}[{name}]({url})"
    return Reply(
        201, {"id": secrets.randbelow(9999), "alt": name, "url": url, "markdown": markdown}
    )


@route("GET", PROJECT + "/uploads/{secret}/{name}")
def download(site, request, repo, secret, name):
    found = site.uploads.get(f"/uploads/{secret}/{name}")
    if not found or found.repo is not repo:
        raise error(404, "404 Not found")
    return site.redirect_to_storage(found.content)


@route("GET", PROJECT + "/repository/branches/{name}")
def branch(site, request, repo, name):
    sha = first(sha for each, sha in repo.git.branches().items() if each == name)
    return {"name": name, "commit": {"id": sha}} | repo.protections.get(name, {})


@route("GET", PROJECT + "/repository/commits/{commit}/statuses")
def statuses(site, request, repo, commit):
    latest = {each.name: each for each in repo.checks if each.commit == commit}
    return site.page(request, list(latest.values()), shapes.status)


@route("GET", PROJECT + "/repository/commits/{commit}/merge_requests")
def pulls_with(site, request, repo, commit):
    found = [each for each in repo.threads if each.sha == commit]
    return site.page(request, found, partial(shapes.thread, site))


@route("GET", PROJECT + "/jobs/{number}/trace")
def trace(site, request, repo, number):
    job = first(each for each in repo.checks if each.id == int(number) and each.log is not None)
    return Reply(200, job.log.encode(), {"Content-Type": "text/plain"})
