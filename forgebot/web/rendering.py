"""Renders the page's templates, and serves its styles and scripts."""

import hashlib
import secrets
import time
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

import jinja2
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from forgebot.gateway import Gateway
from forgebot.http.operator_request import OperatorRequest
from forgebot.reports import words
from forgebot.web import markup
from forgebot.web.extension import PageExtension

_MEDIA_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_ASSETS = {file.name: file.read_bytes() for file in (files(__package__) / "static").iterdir()}
_EDITION = hashlib.sha256(repr(sorted(_ASSETS.items())).encode()).hexdigest()[:12]


@cache
def _environment(*packages: str) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(package) for package in packages]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals |= {"words": words, "markup": markup, "edition": _EDITION}
    environment.tests |= {
        "web_address": lambda url: str(url).lower().startswith(("https://", "http://")),
        "worth_showing": words.worth_showing,
    }
    return environment


def prefix_of(gateway: Gateway) -> str:
    """Return the path of `public_url`, which every link on the page begins with."""
    return urlsplit(gateway.settings.server.public_url or "").path


async def asset(request: Request) -> Response:
    name = request.path_params["name"]
    if name not in _ASSETS:
        raise HTTPException(404)
    # Pages ask for `?edition`, so a new release is never served from a cache.
    headers = {"Cache-Control": "max-age=86400"}
    return Response(_ASSETS[name], headers=headers, media_type=_MEDIA_TYPES[name.split(".")[-1]])


def render(
    request: OperatorRequest,
    template: str,
    values: Mapping[str, Any],
    status: int = 200,
    headers: Mapping[str, str] | None = None,
) -> Response:
    """Render a template with `values` and what every page needs, such as the role and the time."""
    visitor, scope = request.visitor, request.raw.scope
    # `keep` is about one drawing of the page, so no link or form passes it on.
    query = {name: value for name, value in request.raw.query_params.items() if name != "keep"}
    path = quote(scope["path"].removeprefix(scope.get("root_path", "")))

    def with_query(**changes: object) -> str:
        """Link to this page with other parameters, starting again at the first page."""
        wanted = {**query, "page": None, **changes}
        return "?" + urlencode({name: value for name, value in wanted.items() if value})

    extensions = request.gateway.plugins_of(PageExtension)
    packages = [each.templates for each in extensions if each.templates]
    with_panels = values.get("with_panels", extensions)
    html = (
        _environment(__package__, *packages)
        .get_template(f"{template}.html")
        .render(
            root=prefix_of(request.gateway),
            role=visitor and visitor.role,
            may_act=bool(visitor and visitor.may_act),
            standing=visitor.person.standing if visitor and visitor.person else None,
            csrf=request.access.form_token(visitor) if visitor else "",
            panels=lambda slot: [each.panels[slot] for each in with_panels if slot in each.panels],
            once=secrets.token_hex(16),
            address=f"{path}?{urlencode(query)}" if query else path,
            now=time.time(),
            query=query,
            with_query=with_query,
            **values,
        )
    )
    return HTMLResponse(html, status, headers)


def redirect(request: OperatorRequest, path: str) -> Response:
    return RedirectResponse(prefix_of(request.gateway) + path, 303)
