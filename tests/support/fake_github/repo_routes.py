"""The API within one repository."""

from functools import partial

from tests.support.fake_forge.records import moment, stamp
from tests.support.fake_forge.web import Reply, error, first
from tests.support.fake_github import shapes
from tests.support.fake_github.account_routes import route

REPO = "/repos/{repo}"
DOWNLOAD_TOKEN = "AARAWDOWNLOADTOKEN"


def _invalid(message):
    body = {"message": "Validation Failed", "errors": [{"code": "custom", "message": message}]}
    return Reply(422, body)


def _thread(repo, number, kind=None):
    found = (each for each in repo.threads if each.number == int(number))
    return first(each for each in found if kind in (None, each.kind))


def _notes(request, threads, kind):
    notes = [note for thread in threads for note in thread.notes if note.kind == kind]
    return [note for note in notes if not note.pending or note.author is request.user]


def _note(request, repo, kind, number):
    return first(note for note in _notes(request, repo.threads, kind) if note.id == int(number))


def _ordered(request, items, direction):
    query = request.query
    since = moment(query["since"]) if "since" in query else 0
    field = "updated" if query.get("sort") == "updated" else "created"
    return sorted(
        (item for item in items if item.updated >= since),
        key=lambda item: (int(getattr(item, field)), item.id),
        reverse=query.get("direction", direction) == "desc",
    )


def _in_state(request, threads):
    state = request.query.get("state", "open")
    return [each for each in threads if state in ("all", "closed" if each.closed else "open")]


def _text(request):
    body = request.json.get("body", "")
    if len(body) > 65_536:
        raise _invalid("Body is too long (maximum is 65536 characters)")
    return body


def _rendered(site, request, shape):
    wanted = "full+json" in request.headers.get("accept", "")
    return shape | {"body_html": site.render(shape["body"] or "")} if wanted else shape


def _note_page(site, request, notes):
    return site.page(request, notes, lambda note: _rendered(site, request, shapes.note(site, note)))


@route("GET", REPO)
def one_repo(site, request, repo):
    parent = {"parent": shapes.repo(site, repo.parent)} if repo.parent else {}
    return shapes.repo(site, repo) | parent


@route("GET", REPO + "/issues")
def issues(site, request, repo):
    found = _ordered(request, _in_state(request, repo.threads), "desc")
    return site.page(request, found, partial(shapes.issue, site))


@route("POST", REPO + "/issues")
def add_issue(site, request, repo):
    made = site.add_thread(
        repo, "issue", site.author(request), request.json["title"], _text(request)
    )
    return Reply(201, shapes.issue(site, made))


@route("GET", REPO + "/issues/comments", REPO + "/issues/{number}/comments")
def comments(site, request, repo, number=None):
    threads = [_thread(repo, number)] if number else repo.threads
    return _note_page(site, request, _ordered(request, _notes(request, threads, "comment"), "asc"))


@route("GET", REPO + "/issues/comments/{number}")
def one_comment(site, request, repo, number):
    return shapes.note(site, _note(request, repo, "comment", number))


@route("PATCH", REPO + "/issues/comments/{number}")
def edit_comment(site, request, repo, number):
    note = _note(request, repo, "comment", number)
    site.rewrite(note, _text(request), site.author(request))
    return shapes.note(site, note)


@route("GET", REPO + "/issues/{number}")
def one_issue(site, request, repo, number):
    return _rendered(site, request, shapes.issue(site, _thread(repo, number)))


@route("PATCH", REPO + "/(?P<kind>issues|pulls)/{number}")
def edit_thread(site, request, repo, kind, number):
    thread = _thread(repo, number)
    thread.title = request.json.get("title", thread.title)
    if "body" in request.json:
        site.rewrite(thread, _text(request), site.author(request))
    if "state" in request.json:
        site.change_state(thread, request.json["state"] == "open", site.author(request))
    return (shapes.pull if kind == "pulls" else shapes.issue)(site, thread)


@route("GET", REPO + "/issues/{number}/events")
def events(site, request, repo, number):
    return site.page(request, _thread(repo, number).steps, shapes.step)


@route("GET", REPO + "/labels")
def labels(site, request, repo):
    def shape(name):
        return {"id": repo.labels.index(name) + 1, "name": name, "description": None}

    return site.page(request, repo.labels, shape)


@route("POST", REPO + "/issues/{number}/labels")
def add_labels(site, request, repo, number):
    thread = _thread(repo, number)
    for name in request.json["labels"]:
        site.change_label(thread, name, site.author(request))
    return [{"name": name} for name in thread.labels]


@route("DELETE", REPO + "/issues/{number}/labels/{name}")
def remove_label(site, request, repo, number, name):
    site.change_label(thread := _thread(repo, number), name, site.author(request), remove=True)
    return [{"name": name} for name in thread.labels]


@route("POST", REPO + "/issues/{number}/comments")
def add_comment(site, request, repo, number):
    thread = _thread(repo, number)
    site.check_writable(request.user, thread)
    made = site.add_note(thread, "comment", site.author(request), _text(request))
    return Reply(201, shapes.note(site, made))


@route("POST", REPO + "/(?P<kind>issues|issues/comments|pulls/comments)/{number}/reactions")
def react(site, request, repo, kind, number):
    kind = {"issues/comments": "comment", "pulls/comments": "inline"}.get(kind)
    writing = _note(request, repo, kind, number) if kind else _thread(repo, number)
    is_new = site.add_reaction(writing, site.author(request), request.json["content"])
    return Reply(201 if is_new else 200, {"content": request.json["content"]})


@route("GET", REPO + "/pulls")
def pulls(site, request, repo):
    found = [each for each in _in_state(request, repo.threads) if each.kind == "pull"]
    # Without the owner's name, GitHub ignores this filter.
    if ":" in (head := request.query.get("head", "")):
        found = [each for each in found if f"{each.head_repo.owner.login}:{each.branch}" == head]
    found = [each for each in found if request.query.get("base") in (None, each.base)]
    return site.page(
        request, _ordered(request, found, "desc"), partial(shapes.pull, site, full=False)
    )


@route("POST", REPO + "/pulls")
def add_pull(site, request, repo):
    fields = {"head_repo": repo, "branch": request.json["head"], "base": request.json["base"]}
    if not {fields["branch"], fields["base"]} <= repo.git.branches().keys():
        raise _invalid("No such branch")
    if any(not each.closed and fields.items() <= vars(each).items() for each in repo.threads):
        raise _invalid(f"A pull request already exists for {repo.owner.login}:{fields['branch']}.")
    title, author = request.json["title"], site.author(request)
    made = site.add_thread(repo, "pull", author, title, _text(request), **fields)
    made.is_draft = request.json.get("draft", False)
    return Reply(201, shapes.pull(site, made))


@route("POST", REPO + "/pulls/{number}/requested_reviewers")
def request_review(site, request, repo, number):
    pull = _thread(repo, number, "pull")
    for user in map(site.named_user, request.json["reviewers"]):
        if not repo.is_writer(user) or user is pull.author:
            raise error(422, "Reviews may only be requested from collaborators.")
        pull.review_requests.append(user)
    return Reply(201, shapes.pull(site, pull, full=False))


@route("GET", REPO + "/pulls/{number}")
def one_pull(site, request, repo, number):
    pull = _thread(repo, number, "pull")
    merge = {"merged": bool(pull.merged_as), "merge_commit_sha": pull.merged_as or "f" * 40}
    return shapes.pull(site, pull) | merge


@route("GET", REPO + "/pulls/{number}/(?P<kind>reviews|comments)")
def review_texts(site, request, repo, number, kind):
    kind = "review" if kind == "reviews" else "inline"
    return _note_page(site, request, _notes(request, [_thread(repo, number, "pull")], kind))


@route("GET", REPO + "/pulls/{number}/reviews/{review}")
def one_review(site, request, repo, number, review):
    return shapes.note(site, _note(request, repo, "review", review))


@route("POST", REPO + "/pulls/{number}/reviews")
def add_review(site, request, repo, number):
    thread = _thread(repo, number, "pull")
    commit, comments = request.json.get("commit_id", thread.sha), request.json.get("comments", [])
    if repo.git.ask("merge-base", "--is-ancestor", commit, thread.sha) is None:
        raise _unprocessable("The commitOID is not part of the pull request")
    files = repo.git.hunks(thread.base, commit) if comments else {}
    spans = [_span(files, each) for each in comments]
    inline = [(c["path"], last, c["body"]) for c, (_, last) in zip(comments, spans, strict=True)]
    text, author = _text(request), site.author(request)
    submit = site.start_review(thread, author, inline)
    for note, (start, _) in zip(thread.notes[::-1], spans[::-1], strict=False):
        note.start, note.commit = start, commit
    submit(text, request.json["event"].lower())
    thread.reviewers = [user for user in thread.reviewers if user is not author]
    return shapes.note(site, _notes(request, [thread], "review")[-1])


def _unprocessable(message):
    return Reply(422, {"message": "Unprocessable Entity", "errors": [message]})


def _span(files, comment):
    """A comment's first line if it has a range, and its last. Both must be in one hunk."""
    hunks = next((hunks for (_, new), hunks in files.items() if new == comment["path"]), [])
    start, line = comment.get("start_line"), comment["line"]
    sign, column = (-1, 0) if comment.get("side") == "LEFT" else (1, 1)
    if start and start >= line:
        raise _unprocessable("Pull request review thread start line must precede the end line.")
    if not any({start or line, line} <= {row[column] for row in hunk} for hunk in hunks):
        raise _unprocessable("Pull request review thread line must be part of the diff")
    return start and sign * start, sign * line


@route("DELETE", REPO + "/pulls/{number}/requested_reviewers")
def withdraw_request(site, request, repo, number):
    pull = _thread(repo, number, "pull")
    pull.reviewers = [u for u in pull.reviewers if u.login not in request.json["reviewers"]]
    return shapes.pull(site, pull, full=False)


@route("GET", REPO + "/activity")
def activity(site, request, repo):
    def shape(push):
        when = {"timestamp": stamp(push.created), "activity_type": "push"}
        return {"id": push.id, "actor": shapes.user(push.actor), **when}

    found = [push for branch, push in repo.pushes if branch == request.query["ref"]]
    return site.page(request, found[::-1], shape)


@route("POST", REPO + "/pulls/{number}/comments/{comment}/replies")
def reply(site, request, repo, number, comment):
    thread = _thread(repo, number, "pull")
    site.check_writable(request.user, thread)
    roots = (note for note in _notes(request, [thread], "inline") if not note.root)
    root = first(note for note in roots if note.id == int(comment))
    return Reply(201, shapes.note(site, site.add_reply(root, site.author(request), _text(request))))


@route("GET", REPO + "/git/ref/heads/{branch+}")
def branch_ref(site, request, repo, branch):
    sha = first(sha for name, sha in repo.git.branches().items() if name == branch)
    return {"ref": f"refs/heads/{branch}", "object": {"type": "commit", "sha": sha}}


def _latest(repo, commit, *, jobs):
    found = [each for each in repo.checks if each.commit == commit]
    found = [each for each in found if (each.log is not None) == jobs]
    # Only within a suite does a run replace an earlier one.
    return list({(each.suite, each.name): each for each in found}.values())


def _job(result):
    pending = result.state == "pending"
    status = {"status": "in_progress" if pending else "completed"}
    status |= {"conclusion": None if pending else result.state}
    status |= {"completed_at": None if pending else stamp(result.created)}
    return {"id": result.id, "name": result.name, "head_sha": result.commit, **status}


@route("GET", REPO + "/commits/{commit}/status")
def statuses(site, request, repo, commit):
    def shape(each):
        return {
            "id": each.id,
            "context": each.name,
            "state": each.state,
            "description": each.summary,
            "updated_at": stamp(each.created),
        }

    return site.page(request, _latest(repo, commit, jobs=False), shape, "statuses")


@route("GET", REPO + "/commits/{commit}/check-runs")
def check_runs(site, request, repo, commit):
    def shape(each):
        app = {"id": 15368, "slug": "github-actions"}
        more = {"output": {"title": each.summary or None}, "check_suite": {"id": each.suite}}
        return _job(each) | {"app": app} | more

    if repo.private and request.headers["authorization"].startswith("Bearer github_pat_"):
        raise error(403, "Resource not accessible by personal access token")
    return site.page(request, _latest(repo, commit, jobs=True), shape, "check_runs")


@route("GET", REPO + "/actions/runs")
def workflow_runs(site, request, repo):
    def shape(job):
        ids = {"id": job.id, "workflow_id": job.workflow, "check_suite_id": job.suite}
        return ids | {"event": "pull_request"}

    runs = {job.suite: job for job in _latest(repo, request.query.get("head_sha"), jobs=True)}
    return site.page(request, list(runs.values()), shape, "workflow_runs")


@route("GET", REPO + "/actions/runs/{number}/jobs")
def workflow_jobs(site, request, repo, number):
    run = first(each for each in repo.checks if each.id == int(number))
    jobs = [each for each in _latest(repo, run.commit, jobs=True) if each.suite == run.suite]
    return site.page(request, jobs, _job, "jobs")


@route("GET", REPO + "/actions/jobs/{number}/logs")
def job_log(site, request, repo, number):
    done = (each for each in repo.checks if each.log is not None and each.state != "pending")
    return site.redirect_to_storage(
        first(each for each in done if each.id == int(number)).log.encode()
    )
