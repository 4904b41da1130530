"""A throwaway Gitea on a loopback port. In its methods, `repo` is always `owner/name`."""

import base64
import configparser
import json
import os
import pwd
import secrets
import shutil
import signal
import socket
import stat
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Self

import httpx

from forgebot.errors import ForgebotError, ForgeError

HOST = "127.0.0.1"
BOT_SCOPES = ("read:user", "write:issue", "write:repository")
# The umbrella names `issues` and `pull_request` also switch on their sub-events.
EVENTS = ("issues", "issue_comment", "pull_request")

Ini = Mapping[str, Mapping[str, str]]

_INI: Ini = {
    "server": {
        "HTTP_ADDR": HOST,
        "DOMAIN": HOST,
        "SSH_DOMAIN": HOST,
        "DISABLE_SSH": "true",
        "OFFLINE_MODE": "true",
        "GRACEFUL_HAMMER_TIME": "1s",
        "LFS_START_SERVER": "true",
    },
    "database": {"DB_TYPE": "sqlite3", "SQLITE_JOURNAL_MODE": "WAL", "SQLITE_TIMEOUT": "30000"},
    "security": {"INSTALL_LOCK": "true", "PASSWORD_HASH_ALGO": "pbkdf2_v1"},
    "service": {"DISABLE_REGISTRATION": "true", "NO_REPLY_ADDRESS": "noreply.test"},
    "webhook": {"ALLOWED_HOST_LIST": "loopback", "DELIVER_TIMEOUT": "30"},
    # The stock queue holds a webhook back for up to two seconds.
    "queue": {"TYPE": "channel"},
    "indexer": {"ISSUE_INDEXER_TYPE": "db"},
    "cron.update_checker": {"ENABLED": "false"},
    "picture": {"DISABLE_GRAVATAR": "true", "ENABLE_FEDERATED_AVATAR": "false"},
    "openid": {"ENABLE_OPENID_SIGNIN": "false", "ENABLE_OPENID_SIGNUP": "false"},
    "repository": {"DISABLE_MIGRATIONS": "true"},
    "log": {"LEVEL": "Warn"},
    **{
        feature: {"ENABLED": "false"}
        for feature in ("actions", "federation", "mirror", "oauth2", "packages")
    },
}


@dataclass(frozen=True)
class User:
    """An account on the throwaway Gitea, with its token."""

    id: int
    login: str
    token: str = field(repr=False)


def free_port() -> int:
    """Find a free port, and keep the kernel from handing it out again for a minute.

    It is left in TIME_WAIT, so only a server that names it, with SO_REUSEADDR, can bind it.
    """
    with socket.create_server((HOST, 0)) as probe, socket.create_connection(probe.getsockname()):
        probe.accept()[0].close()
        return int(probe.getsockname()[1])


class Gitea:
    """Runs one Gitea server, and removes its data on exit. `settings` overrides app.ini."""

    admin: User
    root: Path

    def __init__(self, binary: Path, port: int | None = None, settings: Ini | None = None) -> None:
        self.port = port or free_port()
        self.url = f"http://{HOST}:{self.port}"
        self.password = secrets.token_hex(8)
        """The password of every user. It is random because an admin can run programs here."""
        self._binary = binary.resolve()
        self._settings = settings or {}
        self._is_root = os.geteuid() == 0
        # Gitea refuses to run as root.
        self._account = pwd.getpwnam("nobody") if self._is_root else pwd.getpwuid(os.geteuid())
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.root = Path(tempfile.mkdtemp(prefix="gitea-"))
            stack.callback(shutil.rmtree, self.root, ignore_errors=True)
            self._http = stack.enter_context(httpx.Client(trust_env=False, timeout=60))
            stack.callback(self.stop)
            self._write_settings()
            self.start()
            self._create_admin()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._cleanup.close()

    def start(self, timeout: float = 120) -> None:
        """Start the server and wait for it. After `stop`, it has the same port and data."""
        try:
            socket.create_server((HOST, self.port)).close()
        except OSError as error:
            raise ForgebotError(f"Gitea cannot listen on {self.url}: {error.strerror}") from None
        log = self.root / "gitea.log"
        with log.open("ab") as output:
            self._process = self._spawn("web", output=output)
        deadline = time.monotonic() + timeout
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.HTTPError):
                if self.request("GET", "/api/healthz").is_success:
                    return
            time.sleep(0.05)
        self.stop()
        raise ForgebotError(f"Gitea did not start:\n{log.read_text(errors='replace')[-2000:]}")

    def stop(self) -> None:
        """End the server and its children, keeping the data."""
        process, self._process = self._process, None
        if process is None or process.poll() is not None:
            return
        process.terminate()
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _write_settings(self) -> None:
        """Write app.ini, and give the server's account its files."""
        ini = configparser.ConfigParser(interpolation=None)
        ini.optionxform = str  # type: ignore[assignment, method-assign]
        address = {"server": {"HTTP_PORT": str(self.port), "ROOT_URL": f"{self.url}/"}}
        for sections in (_INI, address, self._settings):
            ini.read_dict(sections)
        with (self.root / "app.ini").open("w", encoding="utf-8") as file:
            ini.write(file)
        if self._is_root:
            # The original may be in a private home, which must stay private.
            self._binary = _public_copy(self._binary, self.root / "gitea")
            for path in (self.root / "app.ini", self.root):
                os.chown(path, self._account.pw_uid, self._account.pw_gid)

    def _spawn(self, *arguments: str, output: IO[bytes] | int) -> subprocess.Popen[bytes]:
        # Built from nothing, so that no proxy or git setting of the caller leaks in.
        env = {
            "HOME": str(self.root),
            "USER": self._account.pw_name,
            "PATH": os.environ.get("PATH", os.defpath),
            "GITEA_WORK_DIR": str(self.root),
        }
        try:
            return subprocess.Popen(
                [self._binary, "--config", self.root / "app.ini", *arguments],
                cwd=self.root,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                user=self._account.pw_uid if self._is_root else None,
                group=self._account.pw_gid if self._is_root else None,
                extra_groups=[] if self._is_root else None,
            )
        except PermissionError:
            message = f"{self._account.pw_name} may not run {self._binary}; try another TMPDIR"
            raise ForgebotError(message) from None

    def _create_admin(self) -> None:
        login = "site-admin"
        # Arguments are public, so the real password is set through the API.
        self._manage_users(
            *("create", "--admin", "--must-change-password=false", "--random-password"),
            *("--username", login, "--email", f"{login}@example.test"),
        )
        # On Forgejo, the token of `create --access-token` has no scopes.
        said = self._manage_users("generate-access-token", "--username", login, "--scopes", "all")
        self.admin = User(1, login, said.partition("successfully created: ")[2].split()[0])
        change = {"source_id": 0, "login_name": login, "password": self.password}
        self.api("PATCH", f"/admin/users/{login}", change)

    def _manage_users(self, *arguments: str) -> str:
        """Run `gitea admin user`, and return what it printed."""
        process = self._spawn("admin", "user", *arguments, output=subprocess.PIPE)
        said = process.communicate()[0].decode(errors="replace")
        if process.returncode:
            raise ForgebotError(f"Gitea could not create its admin:\n{said}")
        return said

    def request(
        self, method: str, path: str, body: Any = None, *, user: User | None = None, **options: Any
    ) -> httpx.Response:
        """Send one request, anonymous by default, and return the response whatever its status."""
        # In ASCII: Gitea garbles a character that straddles the end of its read buffer.
        content = None if body is None else json.dumps(body)
        request = httpx.Request(method, self.url + path, content=content, **options)
        request.headers.setdefault("Content-Type", "application/json")
        if user:
            request.headers["Authorization"] = f"token {user.token}"
        return self._http.send(request)

    def api(
        self, method: str, path: str, body: Any = None, *, user: User | None = None, **options: Any
    ) -> Any:
        """Call /api/v1, as the admin by default, and return the JSON of a 2xx answer."""
        path = f"/api/v1{path}"
        return _json(self.request(method, path, body, user=user or self.admin, **options))

    def create_token(self, login: str, scopes: Sequence[str] = ("all",)) -> str:
        basic = {"Authorization": f"Basic {_base64(f'{login}:{self.password}')}"}
        body = {"name": secrets.token_hex(6), "scopes": list(scopes)}
        made = self.request("POST", f"/api/v1/users/{login}/tokens", body, headers=basic)
        return str(_json(made)["sha1"])

    def create_user(self, login: str, scopes: Sequence[str] = ("all",)) -> User:
        body = {
            "username": login,
            "email": f"{secrets.token_hex(6)}@example.test",
            "password": self.password,
            "must_change_password": False,
        }
        made = self.api("POST", "/admin/users", body)
        return User(made["id"], login, self.create_token(login, scopes))

    def create_repo(
        self,
        owner: User,
        name: str,
        *,
        private: bool = False,
        default_branch: str = "main",
        empty: bool = False,
        org: str | None = None,
    ) -> str:
        """Create a repository, with a README unless `empty`, and return its full name."""
        body = {"name": name, "private": private, "default_branch": default_branch}
        path = f"/orgs/{org}/repos" if org else "/user/repos"
        return str(self.api("POST", path, body | {"auto_init": not empty}, user=owner)["full_name"])

    def add_collaborator(self, repo: str, user: User) -> None:
        self.api("PUT", f"/repos/{repo}/collaborators/{user.login}", {"permission": "write"})

    def commit_file(
        self,
        user: User,
        repo: str,
        path: str,
        text: str,
        *,
        branch: str = "",
        new_branch: str | None = None,
    ) -> str:
        """Add a file on `branch` (else the default), or on `new_branch` cut from it."""
        body = {
            "content": _base64(text),
            "message": f"Add {path}",
            "branch": branch,
            "new_branch": new_branch or "",
        }
        made = self.api("POST", f"/repos/{repo}/contents/{path}", body, user=user)
        return str(made["commit"]["sha"])

    def create_issue(self, user: User, repo: str, title: str, body: str = "") -> Any:
        return self.api("POST", f"/repos/{repo}/issues", {"title": title, "body": body}, user=user)

    def comment(self, user: User, repo: str, number: int, body: str) -> Any:
        path = f"/repos/{repo}/issues/{number}/comments"
        return self.api("POST", path, {"body": body}, user=user)

    def create_webhook(
        self,
        repo: str,
        url: str,
        *,
        secret: str = "",
        events: Sequence[str] = EVENTS,
        content_type: str = "json",
    ) -> Any:
        config = {"url": url, "content_type": content_type, "secret": secret}
        hook = {"type": "gitea", "active": True, "events": list(events), "config": config}
        return self.api("POST", f"/repos/{repo}/hooks", hook)


def _public_copy(binary: Path, twin: Path) -> Path:
    """Link or copy a program to a place where any account may run it.

    A hard link shares the original's mode, so it serves only if anyone may run that.
    """
    if binary.stat().st_mode & stat.S_IXOTH:
        with suppress(OSError):
            twin.hardlink_to(binary)
            return twin
    shutil.copyfile(binary, twin)
    twin.chmod(0o755)
    return twin


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def _json(response: httpx.Response) -> Any:
    request, status = response.request, response.status_code
    if not response.is_success:
        message = f"{request.method} {request.url.path}: {status} {response.text[:300]}"
        raise ForgeError(message, status=status)
    return response.json() if response.content else None
