"""The bot's pull requests, and their sums for each day. Neither ever expires."""

from sqlalchemy import BigInteger, Double, Index
from sqlmodel import Field

from forgebot.forges.model import Place
from forgebot.store.columns import Row, optional_timestamp


class PullRow(Row, table=True):
    """One pull request that the bot opened, with its state on the forge and the work behind it."""

    __tablename__ = "outcome_pulls"
    __table_args__ = (Index(None, "due_at", "forge"),)
    forge: str = Field(primary_key=True)
    repo_id: str = Field(primary_key=True)
    number: int = Field(primary_key=True)
    thread_id: str = Field(index=True)
    noticed_at: float | None = optional_timestamp()
    """When the gateway saw it opened, by its own clock. None if an earlier release opened it."""
    opened_at: float | None = optional_timestamp(index=True)
    """None until the forge has been asked about one from an earlier release. It counts after."""
    ended_at: float | None = optional_timestamp()
    state: str = "open"
    """open, merged or closed."""
    agent: str = ""
    model: str = ""
    person: str = ""
    """These three describe the run that opened it, and are set once."""
    rounds: int = 0
    cost_usd: float | None = Field(default=None, sa_type=Double)
    is_cost_partial: bool = False
    is_cost_estimated: bool = False
    due_at: float | None = optional_timestamp()
    """When to ask the forge about it. 0 marks one from an earlier release, which is in no hurry."""
    hints: int = 0
    """Counts the events that said its state may have changed."""
    tries: int = 0

    @property
    def place(self) -> Place:
        return Place(repo_id=self.repo_id, kind="pull", number=self.number)


class DayRow(Row, table=True):
    """The sums of one day for one agent, model, user or repository.

    Reports read these, so their time depends on the days that they cover and not on the number of
    pull requests. Each sum is kept for its repository, and under an empty forge and repository for
    the whole installation. All are whole numbers, so that taking one back leaves no remainder.
    """

    __tablename__ = "outcome_days"
    forge: str = Field(primary_key=True)
    repo_id: str = Field(primary_key=True)
    dimension: str = Field(primary_key=True)
    day: int = Field(primary_key=True)
    """Days since the epoch, in UTC."""
    key: str = Field(primary_key=True)
    opened: int = 0
    merged: int = 0
    closed: int = 0
    closed_micro_usd: int = Field(default=0, sa_type=BigInteger)
    closed_unpriced: int = 0
    closed_partial: int = 0
    closed_estimated: int = 0
    merged_micro_usd: int = Field(default=0, sa_type=BigInteger)
    merged_unpriced: int = 0
    """How many have no known cost at all."""
    merged_partial: int = 0
    """How many lack some or all of their cost."""
    merged_estimated: int = 0
    # The rest is about the merged ones.
    rounds: int = 0
    seconds: int = Field(default=0, sa_type=BigInteger)
    within_hour: int = 0
    within_day: int = 0
    within_week: int = 0
    later: int = 0
