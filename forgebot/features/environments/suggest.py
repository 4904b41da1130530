"""Proposes an `[environment]` table from the files at the top of a repository. No I/O."""

import json
import tomllib
from collections.abc import Collection, Iterator
from contextlib import suppress

from forgebot.config import repo_file

Recipe = tuple[list[list[str]], list[str]]
"""The commands for `setup`, and the folders for `path`."""

REQUIREMENTS = (
    *("requirements.txt", "requirements-dev.txt", "requirements_dev.txt", "dev-requirements.txt"),
    *("requirements-test.txt", "requirements_test.txt", "test-requirements.txt"),
)
TEST_EXTRAS = ("dev", "test", "tests", "testing")
VENV, NODE = [".venv/bin"], ["node_modules/.bin"]


def table_for(names: Collection[str], pyproject: bytes = b"") -> str | None:
    """Return the table as TOML, or None if no stack is recognised."""
    recipes = [each for each in (_python(names, pyproject), _node(names), *_others(names)) if each]
    if not recipes:
        return None
    commands = "".join(f"  {json.dumps(each)},\n" for setup, _ in recipes for each in setup)
    path = [folder for _, folders in recipes for folder in folders]
    return f"[environment]\nsetup = [\n{commands}]\n" + f"path = {json.dumps(path)}\n" * bool(path)


def _python(names: Collection[str], pyproject: bytes) -> Recipe | None:
    document = {}
    with suppress(repo_file.BadRepoFile, tomllib.TOMLDecodeError, RecursionError):
        document = tomllib.loads(repo_file.decode(pyproject))

    def for_tests(*keys: str) -> list[str]:
        table: object = document
        for key in keys:
            table = table.get(key) if isinstance(table, dict) else None
        return [name for name in TEST_EXTRAS if isinstance(table, dict) and name in table]

    extras, groups = for_tests("project", "optional-dependencies"), for_tests("dependency-groups")
    if "uv.lock" in names:
        more = [f"--extra={name}" for name in extras]
        more += [f"--group={name}" for name in groups if name != "dev"]
        return [["uv", "sync", "--frozen", *more]], VENV
    if "poetry.lock" in names:
        install = ["poetry", "install", *(f"--extras={name}" for name in extras)]
        return [["env", "POETRY_VIRTUALENVS_IN_PROJECT=true", *install]], VENV
    wanted = [word for name in REQUIREMENTS if name in names for word in ("-r", name)]
    if "setup.py" in names or document.keys() & {"project", "build-system"}:
        wanted += ["-e", f".[{','.join(extras)}]" if extras else "."]
    wanted += [f"--group={name}" for name in groups]
    # Groups need pip 25.1, which is newer than what most Pythons bring.
    newer = [["pip", "install", "pip>=25.1"]] if groups else []
    setup = [["python3", "-m", "venv", ".venv"], *newer, ["pip", "install", *wanted]]
    return (setup, VENV) if wanted else None


def _node(names: Collection[str]) -> Recipe | None:
    if "pnpm-lock.yaml" in names:
        return [["pnpm", "install", "--frozen-lockfile"]], NODE
    if "yarn.lock" in names:
        is_modern = ".yarnrc.yml" in names
        return [["yarn", "install", "--immutable" if is_modern else "--frozen-lockfile"]], NODE
    if "package-lock.json" in names or "npm-shrinkwrap.json" in names:
        return [["npm", "ci"]], NODE
    return ([["npm", "install", "--no-package-lock"]], NODE) if "package.json" in names else None


def _others(names: Collection[str]) -> Iterator[Recipe]:
    # They only download, so that a default branch that does not compile still has its environment.
    if "Cargo.toml" in names:
        yield [["cargo", "fetch", *["--locked"] * ("Cargo.lock" in names)]], []
    if "go.mod" in names:
        yield [["go", "mod", "download"]], []
