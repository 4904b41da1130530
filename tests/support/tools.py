"""Installs the real programs that the tests use into `.tools/`: `python -m tests.support.tools`."""

import os
import subprocess
from pathlib import Path

from forgebot.ops.demo import programs

CHECKOUT = Path(__file__).resolve().parents[2]
TOOLS = CHECKOUT / ".tools"
FORGEJO_BIN = os.environ.get("FORGEJO_BIN")
"""A Forgejo program to test with in place of Gitea."""

CONDA = {
    programs.GITEA: "gitea",
    programs.BUBBLEWRAP: "bwrap",
    "nodejs=24": "node",
    "git-lfs": "git-lfs",
    "postgresql=18": "postgres",
}
NPM = {
    "@anthropic-ai/claude-code@2.1.358": "claude",
    "@openai/codex@0.177.3": "codex",
    "@earendil-works/pi-coding-agent@1.10.0": "pi",
    "opencode-ai@1.19.5": "opencode",
    "@google/gemini-cli@0.72.0": "gemini",
    "@octokit/openapi@24.0.0": None,
    "@octokit/webhooks-examples@7.6.1": None,
}


def install_npm(conda_bin):
    prefix = TOOLS / "npm"
    record = prefix / "installed"
    if not record.exists() or record.read_text().split() != list(NPM):
        subprocess.run(
            [conda_bin / "npm", "install", "--prefix", prefix, "--no-audit", "--no-fund", *NPM],
            env={**os.environ, "PATH": f"{conda_bin}:{os.environ['PATH']}"},
            check=True,
        )
        record.write_text("\n".join(NPM))
    return prefix / "node_modules" / ".bin"


def link(folder, names):
    """Put only the named programs on the tests' path, by links that survive a move."""
    for name in filter(None, names):
        path = TOOLS / "bin" / name
        path.parent.mkdir(exist_ok=True)
        path.unlink(missing_ok=True)
        path.symlink_to(os.path.relpath(folder / name, path.parent))


if __name__ == "__main__":
    os.umask(0o022)
    conda_bin = programs.install(list(CONDA), TOOLS / "conda")
    link(conda_bin, CONDA.values())
    link(install_npm(conda_bin), NPM.values())
