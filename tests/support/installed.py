"""The product and the tools, at a place from which any account can run them."""

import os
import shutil
import stat
import subprocess
import sys
import sysconfig
from dataclasses import dataclass, field
from pathlib import Path

from tests.support.launcher import Launcher
from tests.support.tools import CHECKOUT, FORGEJO_BIN, TOOLS

SCRIPTS = ("aaau", "aaau-server", "forgebot", "forgebot-agent")
PACKAGES = ("forgebot", "aaau", "agents/forgebot_agents")


@dataclass(frozen=True)
class Installed:
    bin: Path
    """`python` and the product's commands."""
    tools: Path
    """Gitea, bubblewrap, Node and the pinned agents."""
    launcher: Launcher = field(default_factory=Launcher)

    @property
    def python(self):
        return self.bin / "python"

    @property
    def forge(self):
        """The real forge's program: Gitea, or the Forgejo that `FORGEJO_BIN` names."""
        return Path(FORGEJO_BIN).resolve() if FORGEJO_BIN else self.tools / "gitea"

    @property
    def path(self):
        return f"{self.bin}:{self.tools}:/usr/bin:/bin:/usr/sbin:/sbin"

    def env(self, **more):
        """An environment with nothing of the developer's in it."""
        return {"PATH": self.path, "LANG": "C.UTF-8", "TERM": "xterm-256color", **more}


def is_public(path):
    return all(part.stat().st_mode & stat.S_IXOTH for part in (path, *path.parents))


def in_place():
    return Installed(Path(sys.prefix) / "bin", TOOLS / "bin")


def copy_to(folder):
    """For a checkout in a private home, which must stay private."""
    _copy(TOOLS, folder / "tools")
    return Installed(make_venv(folder / "venv", CHECKOUT), folder / "tools" / "bin")


def make_venv(venv, source):
    """Make a venv with our libraries and the product from `source`, and return its `bin`."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    libraries = Path(sysconfig.get_path("purelib"))
    target = venv / libraries.relative_to(sys.prefix)
    _copy(libraries, target, ignore=shutil.ignore_patterns("*.pth"))
    for package in PACKAGES:
        _copy(source / package, target / Path(package).name)
    for name in SCRIPTS:
        script = venv / "bin" / name
        script.write_text((in_place().bin / name).read_text().replace(sys.prefix, str(venv)))
        script.chmod(0o755)
    return venv / "bin"


def _copy(source, target, **options):
    same_disk = source.stat().st_dev == target.parent.stat().st_dev
    copy = os.link if same_disk else shutil.copy2
    shutil.copytree(
        source, target, symlinks=True, copy_function=copy, dirs_exist_ok=True, **options
    )
