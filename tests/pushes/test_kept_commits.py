"""A run's push never drops a commit that someone added during the run. Git is real."""

import gzip

import pytest

from forgebot.proxy.ref_listing import RefListing
from tests.pushes.rig import BOT_ADDRESS, BRANCH

pytestmark = pytest.mark.slow  # They start servers.

THEIRS = "git pull -q; sed -i 's/^5$/five/' list; save Theirs; git push -q"
MINE = "echo $RANDOM$RANDOM >>mine; save Mine"
SQUASH = "git reset -q --soft origin/main; save Squashed; git push -qf"
DROPS = "this would drop work"


def on_main(script):
    return f"git checkout -q main; {script}; save Base; git push -q; git checkout -q {BRANCH}"


@pytest.mark.parametrize("fetch", ["", "git fetch -q;"])
async def test_a_force_is_refused_and_the_advice_works(rig, fetch):
    await rig.begin()
    theirs = await rig.person(f"{THEIRS}; git rev-parse HEAD")
    said = await rig.refused(f"{fetch} {MINE}; git push -f")
    assert f'{theirs[:10]} "Theirs" by alice' in said
    assert "Leave the branch" in await rig.refused(f"git push origin :{BRANCH}")
    assert rig.bare.branches()[BRANCH] == theirs
    await rig.agent(f"{said.split('`')[1]} --no-edit; git push -q")
    assert rig.bare.ask("merge-base", theirs, BRANCH) == theirs
    # That the run has now pushed it too does not make it the run's.
    assert DROPS in await rig.refused("git push -f origin HEAD^1:forgebot/1")


@pytest.mark.parametrize("version", [0, 2])
async def test_what_was_there_before_and_the_runs_own_work_may_be_rewritten(rig, version):
    def zipped(tail, serve):
        status, headers, body = serve()
        return status, headers | {"Content-Encoding": "gzip"}, gzip.compress(body)

    rig.on_request = zipped
    await rig.begin(options=f"-c protocol.version={version}")
    await rig.agent(f"""
        git reset -q --hard origin/main; {MINE} --author 'Carol <c@example.org>'; git push -qf
        git reset -q --hard origin/main; {MINE}; git push -qf; git push -q origin :{BRANCH}
    """)
    assert BRANCH not in rig.bare.branches()


async def test_a_rebase_keeps_the_commit_and_its_copy_is_kept_too(rig):
    await rig.begin()
    await rig.person(f"{THEIRS}; {on_main('sed -i s/^3$/three/ list')}")
    await rig.agent("git pull -q; git rebase -q origin/main; git push -qf")
    assert DROPS in await rig.refused("git push -f origin HEAD~:forgebot/1")
    assert DROPS in await rig.refused(SQUASH)


async def test_a_conflict_may_be_resolved_but_not_by_losing_their_line(rig):
    await rig.begin()
    await rig.person(f"{THEIRS}; {on_main('sed -i s/^5$/V/ list')}")
    rebase = "git reset -q --hard @{u}; ! git rebase origin/main; seq 9 | sed %s >list; git add -A"
    finish = "; git rebase --continue; git push -f"
    await rig.agent("git pull -q")
    assert DROPS in await rig.refused(rebase % "s/5/neither/" + finish)
    await rig.agent(rebase % r"'s/5/V\nfive/'" + finish)


@pytest.mark.parametrize(
    "change",
    [
        "echo 1 >theirs",
        "git rm -q early",
        "chmod +x list",
        r"printf '\0a' >'bi nary é'",
        "sed -i 's/^5/  5/' list",
    ],
)
async def test_a_commit_in_the_bots_name_is_kept_and_a_namesake_does_not_replace_it(rig, change):
    await rig.begin()
    forged = f"GIT_AUTHOR_EMAIL={BOT_ADDRESS} GIT_COMMITTER_EMAIL={BOT_ADDRESS}"
    await rig.person(f"{change}; {forged} save Theirs; git push -q")
    namesake = "git fetch -q; git reset -q --hard origin/main; git checkout -q @{u}~ -- ."
    assert DROPS in await rig.refused(
        f"{namesake}; touch x; git add x; git commit -qC @{{u}}; git push -f"
    )
    await rig.agent("git reset -q --hard @{u}~; git commit -qm Mine --allow-empty")
    await rig.agent("git cherry-pick @{u}; git push -qf")


@pytest.mark.parametrize("extra", ["", "echo by hand >>list"])
async def test_a_merge_may_be_rebased_away_unless_it_has_work_of_its_own(rig, extra):
    await rig.begin()
    await rig.person(
        f"{on_main('touch news')}; git merge -q --no-commit main\n{extra}\nsave Merge; git push -q"
    )
    rebase = "git pull -q; git rebase -q origin/main; git push -f"
    if extra:
        assert '"Merge" by alice' in await rig.refused(rebase)
        rebase = f"{extra}; save; git push -f"
    await rig.agent(rebase)


async def test_a_restart_and_a_second_session_keep_the_runs_beginning(rig):
    await rig.begin()
    await rig.agent(f"{MINE}; git push -q")
    await rig.person(THEIRS)
    await rig.start()
    await rig.second_session()
    said = await rig.refused(f"git reset -q --hard origin/main; {MINE}; git push -f")
    assert ("Theirs" in said, "Mine" in said, "Early" in said) == (True, False, False)


async def test_with_no_known_beginning_only_the_bots_commits_may_be_squashed(rig):
    as_bot = f"export GIT_AUTHOR_EMAIL={BOT_ADDRESS} GIT_COMMITTER_EMAIL={BOT_ADDRESS}"
    await rig.person(f"{as_bot}; echo 1 >a; save One; echo 2 >a; save Two; git push -q")
    await rig.begin(listed=False)
    assert DROPS in await rig.refused("git push -f origin HEAD~:forgebot/1")
    assert '"Early" by alice. ' in await rig.refused(SQUASH)
    await rig.agent("git reset -q --soft @{u}~2; save Squashed; git push -qf")


async def test_a_commit_that_arrives_after_the_check_fails_the_push_at_the_forge(rig):
    def overtaken(tail, serve):
        if tail == "git-receive-pack":
            late.append(rig.bare.commit(BRANCH, "late", "text", parent=BRANCH))
        return serve()

    await rig.begin()
    late, plain, rig.on_request = [], rig.on_request, overtaken
    await rig.refused(f"{MINE} --amend; git push -f")
    rig.on_request = plain
    assert DROPS in await rig.refused("git push -f")
    assert [rig.bare.branches()[BRANCH]] == late


def test_a_listing_is_read_in_any_pieces_and_a_pack_is_none():
    rows = [b"# service=git-upload-pack\n", b"", b"a" * 40 + b" refs/heads/x\0ofs-delta\n"]
    rows += [b"b" * 40 + b" refs/tags/v1\n", b""]
    whole = b"".join(b"%04x%s" % (len(row) + 4 * bool(row), row) for row in rows)
    for cut in range(len(whole)):
        listing = RefListing()
        assert listing.feed(whole[:cut]) is None
        assert listing.feed(whole[cut:]) == {"refs/heads/x": "a" * 40}
    for other in (b"000dpackfile\n0000", b"000eversion 2\n0000", b"<html>"):
        assert RefListing().feed(other) is None


async def test_an_earlier_commit_that_the_checkout_could_not_take_in_is_kept(rig):
    theirs = await rig.person(f"{THEIRS}; git rev-parse HEAD")
    await rig.begin()
    await rig.change_run(unseen_commits=(theirs,))
    assert theirs[:10] in await rig.refused(f"git reset -q --hard HEAD~; {MINE}; git push -f")
    await rig.agent("git pull -q --rebase; git push -q")
