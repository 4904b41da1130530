"""A run's push never publishes a secret that the run was given. Git is real."""

import pytest

from forgebot.http.bodies import MIB
from forgebot_agents.environment import basic_credentials

pytestmark = pytest.mark.slow  # They start servers.

SECRET, SHORT, PLAIN = "sixteen-letters!", "fifteen-letters", "https://example.org/not-secret"
KEY = "BEGIN KEY\nabcdefgh\nEND KEY"


@pytest.fixture
def policy():
    return {"env": {"API_TOKEN": SECRET, "PIN_TOKEN": SHORT, "SITE": PLAIN, "SSH_KEY": KEY}}


async def test_a_secret_is_found_wherever_it_is_and_never_shown(rig):
    await rig.begin()
    before = rig.bare.branches()
    leaks = {
        f"echo '{SECRET}' >debug.log; save; git rm -q debug.log; save": "API_TOKEN in debug.log",
        f"(head -c {MIB - 5} /dev/zero; echo '{SECRET}') >core; save": "API_TOKEN in core",
        f"echo '{SECRET}' >>big; save": "API_TOKEN in big",
        f"mkdir d; touch 'd/{SECRET}'; save": "API_TOKEN in a file's name in d/",
        f"echo '{SECRET}' >'{SECRET}.txt'; save": "API_TOKEN in ***.txt",
        f"touch a; save 'Use {SECRET}'": "API_TOKEN in the message of commit",
        f"echo '{KEY}' | sed 's/$/\r/' >id; save": "SSH_KEY in id",
        f"echo {rig.token} >t; save": "the run's token in t",
        f"echo {basic_credentials(rig.token)} >t; save": "the run's token in t",
    }
    for leak, words in leaks.items():
        said = await rig.refused(f"git reset -q --hard @{{u}}; {leak}; git push")
        assert words in said
        assert not any(value in said for value in (SECRET, "abcdefgh", rig.token))
    tag = f"git reset -q --hard @{{u}}; git tag -am '{SECRET}' v"
    assert "the message of tag" in await rig.refused(
        f"{tag}; git push origin v:refs/heads/forgebot/1-v"
    )
    assert "branch's name" in await rig.refused(f"git push origin 'HEAD:forgebot/1-{SECRET}'")
    assert rig.bare.branches() == before
    await rig.agent(f"echo {SHORT} {PLAIN} >fine; save; git push -q")


async def test_what_the_base_holds_does_not_count(rig):
    await rig.person(f"git checkout -q main; echo '{SECRET}' >example; save; git push -q")
    await rig.begin()
    await rig.agent(f"echo '{SECRET}' >copy; save; git push -q")
    assert "SSH_KEY in id." in await rig.refused(f"echo '{KEY}{SECRET}' >id; save; git push")


async def test_a_secret_that_a_person_pushed_can_be_taken_out_but_not_brought_back(rig):
    await rig.person(f"echo '{SECRET}' >>big; save; git push -q")
    await rig.begin()
    await rig.agent("git tag leak; sed -i '$s/.*/gone/' big; save; git push -q")
    await rig.agent("git reset -q --hard leak~; git push -qf")
    await rig.agent("git push -q origin HEAD:forgebot/1-x; git push -q origin :forgebot/1-x")
    assert "API_TOKEN in big" in await rig.refused("git reset -q --hard leak; git push")
