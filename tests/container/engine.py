"""A podman of the tests' own, which builds the image and serves Docker Compose."""

import json
import os
import resource
import shutil
import ssl
import subprocess
from contextlib import contextmanager
from pathlib import Path

from forgebot.ops.demo import programs
from tests.support.tools import CHECKOUT, TOOLS
from tests.support.waiting import until

BASE = "localhost/forgebot-test-base"
COMPOSE, NODE = "docker-compose=5", "nodejs=22"
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_AUTHORITIES = "/run/authorities.crt"


def obstacle():
    """Why no container can be had here, if none can."""
    if os.geteuid() != 0:
        return "these containers need root"
    lacking = [name for name in ("podman", "runc", "mmdebstrap", "ip") if not shutil.which(name)]
    return lacking and f"{', '.join(lacking)} is not installed"


def output(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}: {done.stdout[-4000:]}{done.stderr[-4000:]}"
    return done.stdout.strip()


def base_archive(cache):
    """Debian 12 with Node.js 22, as the default base is, made once and with no image registry."""
    if not (archive := cache / "base.tar").exists():
        node = programs.install([NODE], cache / "node").parent
        output(
            *("mmdebstrap", "--variant=minbase", "--dpkgopt=force-unsafe-io"),
            *(f"--customize-hook=sync-in {node} /usr/local", "bookworm"),
            draft := archive.with_name("draft.tar"),
        )
        draft.rename(archive)
    return archive


class Engine:
    """Keeps its images, volumes, networks and settings in `folder`, and downloads in `cache`."""

    def __init__(self, folder, cache):
        self.folder, self._cache = folder, cache
        self.compose = programs.install([COMPOSE], cache / "compose") / "docker-compose"
        self.socket = folder / "podman.sock"
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        # crun refuses hybrid cgroups, and podman's own limits may be above this machine's.
        (folder / "containers.conf").write_text(f"""
            [containers]
            default_ulimits = ["nofile={most_files}:{most_files}", "nproc=4096:4096"]
            log_driver = "k8s-file"
            [engine]
            runtime = "runc"
            cgroup_manager = "cgroupfs"
            events_logger = "file"
            lock_type = "file"
            tmp_dir = "{folder}/libpod"
            [network]
            network_backend = "netavark"
            network_config_dir = "{folder}/networks"
        """)
        (folder / "storage.conf").write_text(f"""
            [storage]
            driver = "overlay"
            graphroot = "{folder}/storage"
            runroot = "{folder}/run"
        """)
        self._env = {
            "PATH": PATH,
            "HOME": str(folder),
            "CONTAINERS_CONF": str(folder / "containers.conf"),
            "CONTAINERS_STORAGE_CONF": str(folder / "storage.conf"),
        }

    def podman(self, *arguments):
        return output("podman", *arguments, env=self._env)

    def succeeds(self, *arguments):
        done = subprocess.run(["podman", *arguments], env=self._env, capture_output=True)
        return done.returncode == 0

    def inspect(self, name):
        return json.loads(self.podman("inspect", name))[0]

    def build(self, tag, arguments):
        """Build the checkout's Dockerfile. Compose cannot lend a build this machine's settings."""
        self.podman("import", base_archive(self._cache), BASE)
        proxies = {key: value for key, value in os.environ.items() if key.lower()[-6:] == "_proxy"}
        output(
            *("podman", "build", "--format=docker", "--network=host", "--pull-never"),
            *(f"--build-arg={key}={value}" for key, value in {**arguments, "BASE": BASE}.items()),
            *(f"--volume={file}:{place}:ro" for place, file in self._package_settings().items()),
            *("--layers=false", "--tag", tag, CHECKOUT),
            env=self._env | proxies,
        )

    def _package_settings(self):
        """This machine's ways to its packages, as files that only the build sees."""
        pip = subprocess.run(["pip", "config", "get", "global.index-url"], capture_output=True)
        index = os.environ.get("PIP_INDEX_URL") or pip.stdout.decode().strip()
        npm = TOOLS / "conda/bin/npm"
        on_path = os.environ | {"PATH": f"{npm.parent}:{PATH}"}
        registry = output(npm, "config", "get", "registry", env=on_path)
        texts = {
            _AUTHORITIES: Path(ssl.get_default_verify_paths().cafile).read_text(),
            "/etc/pip.conf": f"[global]\ncert={_AUTHORITIES}\n{index and f'index-url={index}'}\n",
            "/root/.npmrc": f"cafile={_AUTHORITIES}\nregistry={registry}\n",
            "/etc/apt/apt.conf.d/99machine": output("apt-config", "dump", "Acquire") + "\n",
        }
        files = {place: self.folder / Path(place).name for place in texts}
        for place, text in texts.items():
            files[place].write_text(text)
        return files

    @contextmanager
    def serving(self):
        """Serve Docker's API. Networks and their firewall rules are made in the caller's own."""
        command = ["podman", "system", "service", "--time=0", f"unix://{self.socket}"]
        with (
            (self.folder / "service.log").open("w") as log,
            subprocess.Popen(command, env=self._env, stdout=log, stderr=log) as service,
        ):
            try:
                until(self.socket.exists, "podman's socket")
                yield
            finally:
                try:
                    self.podman("rm", "--all", "--force", "--time=0")
                finally:
                    service.terminate()

    def close(self):
        """Undo the mount that podman puts on its storage, so that the folder can be removed."""
        subprocess.run(["umount", self.folder / "storage/overlay"], capture_output=True)
