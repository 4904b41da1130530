"""A thread that copies a built environment, beside one that waits for the build."""

import random
from functools import partial
from statistics import median

import tomli_w

from forgebot_agents.storage import bytes_in
from tests.benchmarks.gateway.figures import Row, interleaved
from tests.benchmarks.gateway.rig import ms_since
from tests.environments.registry import Registry, node_project, tarball

NODE_PACKAGES, FILES_EACH = 400, 50
COMPILED_PACKAGES, FUNCTIONS_EACH = 3, 300
WARM_ROUNDS, LATER_ROUNDS = 3, 7
BACKEND = """
import subprocess, zipfile

def build_wheel(folder, config_settings=None, metadata_directory=None):
    name = "NAME-1-py3-none-any.whl"
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", "NAME.so.1", "code.c"], check=True)
    with zipfile.ZipFile(f"{folder}/{name}", "w", strict_timestamps=False) as wheel:
        wheel.write("NAME.so.1")
        wheel.writestr("NAME.py", "import ctypes; lib = ctypes.CDLL(__file__[:-2] + 'so.1')")
        wheel.write("PKG-INFO", "NAME-1.dist-info/METADATA")
        wheel.writestr("NAME-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
        wheel.writestr("NAME-1.dist-info/RECORD", "")
    return name
"""
FUNCTION = (
    "int f{0}(int n) {{ int s = 0; for (int i = 0; i < n; i++) s += i * {0} % 7; return s; }}"
)


def python_project(rig, registry):
    names = [f"compiled{number}" for number in range(COMPILED_PACKAGES)]
    build = {"requires": [], "build-backend": "backend", "backend-path": ["."]}
    for name in names:
        files = {
            "pyproject.toml": tomli_w.dumps({"build-system": build}),
            "PKG-INFO": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n",
            "backend.py": BACKEND.replace("NAME", name),
            "code.c": "\n".join(map(FUNCTION.format, range(FUNCTIONS_EACH))),
        }
        sources = tarball({f"{name}-1/{path}": text for path, text in files.items()})
        registry.add_distribution(name, f"{name}-1.tar.gz", sources)
    install = ["pip", "install", "--disable-pip-version-check", "-i", f"{registry.url}/simple"]
    setup = [
        [str(rig.installed.python), "-m", "venv", ".venv"],
        [*install, "-r", "requirements.txt"],
    ]
    test = "python -c 'import compiled0; assert compiled0.lib.f1(3) == 3'"
    return {"requirements.txt": "\n".join(names), "test": test}, setup, ".venv/bin"


def node_project_of(rig, registry):
    chance = random.Random(1)

    def package(number):
        texts = (f"exports.id = '{chance.randbytes(1000).hex()}'" for _ in range(FILES_EACH))
        files = {f"lib/{index}.js": text for index, text in enumerate(texts)}
        return registry.add_node_package(f"p{number}", files, main="lib/0.js")

    files = node_project(*map(package, range(NODE_PACKAGES)))
    npm = str((rig.installed.tools / "node").resolve().with_name("npm"))
    setup = [[npm, "ci", "--no-audit", "--no-update-notifier", f"--registry={registry.url}"]]
    return files | {"test": "node -e 'assert(require(\"p7\").id)'"}, setup, "node_modules/.bin"


def measure(new_rig):
    with Registry() as registry:
        yield from _measure(new_rig(), registry)


def _measure(rig, registry):
    # A thread's first round runs the test, if there is one. Its later rounds are mere questions.
    rig.script("if [ -e test ] && [ ! -e ~/ok ]; then sh test || exit; : >~/ok; fi; date +%s.%N")
    rig.runs |= {"sandbox": "sealed", "network": [registry.address]}
    projects = {}
    for stack, make in (
        ("Python, compiled", python_project),
        ("Node, 20,000 files", node_project_of),
    ):
        projects[stack] = project = rig.site.create_repo(rig.alice, rig.bot)
        files, setup, path = make(rig, registry)
        files[".forgebot.toml"] = tomli_w.dumps({"environment": {"setup": setup, "path": [path]}})
        for name, text in files.items():
            rig.site.commit(project, name, text)
    plain = rig.issue()
    rig.start()
    data = rig.bridge.home / ".local/share/forgebot"

    def ask(topic):
        before = len(rig.answers(topic))
        began = rig.deliver(rig.mention(topic))
        took = ms_since(began, float(rig.answer(topic, before + 1).split()[0]))
        rig.rest()
        return took

    def used():
        return bytes_in(data / "workspaces", data / "homes") / 1e6

    ask(plain)  # Or the first cold thread would also pay for the gateway's first run.
    later_rounds, before = [], used()
    for stack, project in projects.items():
        first, *others = (rig.site.open_issue(rig.alice, project) for _ in range(1 + WARM_ROUNDS))
        cold, warm = ask(first), median(map(ask, others))
        yield Row(f"{stack}: new thread to a passed test | cold", "ms", warm, cold, at_most=0.2)
        grown = used() - before
        before += grown
        yield Row(f"{stack}: disk for a further thread", "MB", grown / (1 + WARM_ROUNDS))
        later_rounds.append(partial(ask, first))
    *laters, peer = interleaved(LATER_ROUNDS, *later_rounds, partial(ask, plain), warm_up=0)
    for stack, later in zip(projects, laters, strict=True):
        yield Row(f"{stack}: later round | no environment", "ms", later, peer, at_most=1.2)
