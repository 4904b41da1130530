"""The demo's repository, with one failing test."""

from dataclasses import dataclass

from forgebot.ops.demo.gitea import BOT_SCOPES, Gitea, User
from forgebot.ops.demo.stand_in import BUG

FILES = {
    "prices.py": f"def discounted(price, percent):\n    return {BUG}\n",
    "test_prices.py": (
        "import unittest\n\nfrom prices import discounted\n\n\n"
        "class Discounts(unittest.TestCase):\n"
        "    def test_a_quarter_off(self):\n"
        "        self.assertEqual(discounted(80, 25), 60)\n"
    ),
    ".gitignore": "__pycache__/\n",
}
TITLE = "A discount is wrong"
MENTION = "@bot fix the failing test, and open a pull request."
REVIEW = "@bot /review"


@dataclass(frozen=True)
class Sample:
    """The demo's person, bot and repository."""

    person: User
    bot: User
    repo: str


def create(gitea: Gitea) -> Sample:
    """Create the demo's accounts and repository on a new Gitea."""
    person, bot = gitea.create_user("demo"), gitea.create_user("bot", BOT_SCOPES)
    repo = gitea.create_repo(person, "shop")
    gitea.add_collaborator(repo, bot)
    for path, text in FILES.items():
        gitea.commit_file(person, repo, path, text)
    return Sample(person, bot, repo)
