from hypothesis import given
from hypothesis import strategies as st

from forgebot_agents.workspace import plan
from forgebot_agents.workspace.status import Status, parse

counts = st.integers(0, 2)
standings = st.builds(
    plan.BranchComparison,
    branch=st.just("topic"),
    tip=st.just("tip"),
    base=st.just("base"),
    base_name=st.just("origin"),
    ahead=counts,
    behind=counts,
    was_published=st.booleans(),
    unpushed=counts,
)
statuses = st.builds(
    Status,
    changed=st.sampled_from([(), ("file",)]),
    operation=st.sampled_from([None, "rebase"]),
)


@given(standings, statuses)
def test_no_move_loses_work_and_no_difference_goes_untold(standing, status):
    move = plan.move(standing, status)
    if move.to:
        assert not status.operation
    if move.to and standing.ahead:
        assert move.rewrites
        assert standing.was_published or standing.is_only_old_base
        assert standing.is_only_old_base or not standing.unpushed
        assert not status.changed
    if standing.ahead or (standing.behind and not move.to):
        assert move.remark


def test_status_keeps_odd_file_names_whole():
    entries = [
        "# branch.oid abc",
        "# branch.head (detached)",
        "1 .M N... 100644 100644 100644 a b two words",
        "u UU N... 100644 100644 100644 100644 a b c line\nbreak",
        "? # new",
    ]
    assert parse("\0".join(entries)) == Status(
        "abc", None, ("two words", "line\nbreak"), ("# new",)
    )
