"""Stores pull requests of the bot's, with the runs behind them, as outcomes would."""

from forgebot.features.outcomes import records
from forgebot.features.outcomes.tables import PullRow
from tests.web import stage


def pull(
    gateway, tx, number, opened_at, *runs, state="open", after=0, repo="Alice/Widgets", by="alice"
):
    """Each of `runs` is an agent and its cost. It ends as `state`, `after` that many seconds."""
    tx.add_all(stage.thread(number, repo=repo))
    for count, (agent, usd) in enumerate(runs):
        at, name = opened_at - 1 + 2 * count, f"t{number}-{count + 1}"
        tx.add_all(stage.run(name, (agent, 1, 1, usd), at=at, repo_id=repo, requester=by))
    with records.changing(gateway, tx, f"t{number}"):
        where = {"forge": "home", "repo_id": repo, "number": number, "thread_id": f"t{number}"}
        times = {"noticed_at": opened_at, "opened_at": opened_at}
        ended_at = None if state == "open" else opened_at + after
        tx.add(PullRow(**where, **times, ended_at=ended_at, state=state))
