from forgebot_agents import wire
from tests.agents.runner.rig import BRANCH


def test_a_run_commits_and_pushes_as_the_bot(unprivileged_world):
    world = unprivileged_world
    run = world.start()
    asked = run.begin("echo two >code.txt; git commit -qam Fix; git push -q; id -u")
    assert run.answer(asked) == str(world.account.uid)
    run.finish()
    assert run.events == [
        wire.Hello(),
        wire.Prepared(head=world.origin.git("rev-parse", "trunk")),
        wire.Taken(attempt=1, prompt=asked.id),
        wire.TurnCompleted(attempt=1, prompts=(asked.id,), answer=str(world.account.uid)),
    ]
    log = world.origin.git("log", "-1", "--format=%s|%an|%ae|%cn", BRANCH)
    assert log == "Fix|The Bot|bot@example.org|The Bot"
