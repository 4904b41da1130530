"""The table of each pull request's findings. They never expire, so that no id is used twice."""

from sqlmodel import Field

from forgebot.store.columns import Row


class FindingsRow(Row, table=True):
    """What the reviews of one pull request have found and seen."""

    __tablename__ = "pull_findings"
    thread_id: str = Field(primary_key=True)
    number: int = Field(primary_key=True)
    findings: bytes = b"{}"
    covered: bytes = b"{}"
