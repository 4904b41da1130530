import pytest

from tests.conftest import public_folder
from tests.container import engine as engines
from tests.container.project import HOST, IMAGE, Project, example
from tests.support import systemd
from tests.support.forge_site import GiteaSite
from tests.support.gitea import Gitea

# Compose sends `systempaths=unconfined` as two empty lists, which podman 4.3 ignores.
FOR_PODMAN = "services: {forgebot: {security_opt: [unmask=ALL]}}"


@pytest.fixture(scope="session")
def engine(pytestconfig, installed):
    """Builds the image, with the guide's toolchain, and then leaves the machine's network."""
    if obstacle := engines.obstacle():
        pytest.skip(obstacle)
    with public_folder("/var/tmp") as folder:
        engine = engines.Engine(folder, pytestconfig.cache.mkdir("container"))
        try:
            project = Project(engine, folder)
            project.override(example("PACKAGES"))
            engine.build(IMAGE, project.service()["build"]["args"])
            with systemd.own_network(), engine.serving():
                engines.output("ip", "address", "add", f"{HOST}/32", "dev", "lo")
                engine.podman("network", "create", "forgejo_default")
                yield engine
        finally:
            engine.close()


@pytest.fixture(scope="session")
def forge(engine, installed):
    """A Gitea that the container knows as `forgejo`, which is not the name in its ROOT_URL."""
    with Gitea(installed.forge, settings={"server": {"HTTP_ADDR": "0.0.0.0"}}) as gitea:
        site = GiteaSite(gitea)
        site.alice, site.bot = site.create_user("alice"), site.create_bot()
        site.inner_url = f"http://forgejo:{gitea.port}"
        yield site


@pytest.fixture
def project(engine, tmp_path):
    made = Project(engine, tmp_path)
    made.override(FOR_PODMAN)
    made.override(example("external"))
    made.override(f"services: {{forgebot: {{extra_hosts: ['forgejo:{HOST}']}}}}")
    yield made
    print(made.logs())
    made.compose("down", "--volumes", "--remove-orphans")
