"""Plays several threads side by side in one repository, and counts what happened."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.pull_requests.choices import EVENTS, STAGES, Dice
from tests.pull_requests.story import Story
from tests.pull_requests.team import Team

REFUSALS = {
    "would drop a person's commit": "this would drop work",
    "push to an ended branch": "takes no more commits",
    "pull request from an ended branch": "would repeat it",
    "pull request with merged commits": "repeats its commits",
}
NOTICES = {"fresh start": "starts afresh", "carried": "was carried over", "kept": "is kept in"}


def seeded(seed, events, threads):
    """Return each thread's dice. They share the events evenly."""
    return [Dice(f"{seed}/{n}", len(range(n, events, threads))) for n in range(threads)]


class Campaign:
    """`past_gateway` is the negative control: the agent gets the bot's own token for the forge."""

    def __init__(self, bot, choices, *, past_gateway=False):
        self.bot = bot
        bot.script(Path(__file__).with_name("agent.sh").read_text())
        bot.host["capacity"] = len(choices)
        if past_gateway:
            url = bot.site.clone_url(bot.project, bot.bot)
            api = url.replace(f"/{bot.project.name}.git", f"/api/v1/repos/{bot.project.name}")
            bot.runs["env"] |= {"PAST_GATEWAY_GIT": url, "PAST_GATEWAY_API": api}
        bot.start()
        team = Team(bot)
        self.stories = [Story(team, each) for each in choices]

    def play(self):
        """Return the promises that were broken."""
        try:
            with ThreadPoolExecutor(len(self.stories)) as pool:
                while going := [story for story in self.stories if not story.choices.is_over]:
                    self.bot.api("POST", "/v1/pause").raise_for_status()
                    list(pool.map(Story.queue, going))
                    self.bot.api("POST", "/v1/resume").raise_for_status()
                    list(pool.map(Story.follow, going))
        finally:
            for story in self.stories:
                story.close()
        return [problem for story in self.stories for problem in story.problems]

    def events(self):
        """Count the events that took place, by kind and stage."""
        return sum((story.events for story in self.stories), Counter())

    def account(self):
        """Return what people did in each thread, and what its agent was told."""
        return "\n".join(
            "\n".join([f"\n##### Issue {story.issue.number}", *story.diary, _agents_log(story)])
            for story in self.stories
        )

    def figures(self):
        events, logs = self.events(), "".join(map(_agents_log, self.stories))
        pulls = Counter(pull.state for story in self.stories for pull in story.pulls.values())
        table = [f"{'':15}" + "".join(f"{stage:>15}" for stage in STAGES)]
        for kind in EVENTS:
            table.append(f"{kind:15}" + "".join(f"{events[kind, at]:15}" for at in STAGES))
        counts = {
            "turns by habit": sum((story.habits for story in self.stories), Counter()),
            "pull requests": pulls,
            "refusals": {name: logs.count(words) for name, words in REFUSALS.items()},
            "notices": {name: logs.count(words) for name, words in NOTICES.items()},
        }
        lines = [f"{name}: {dict(sorted(each.items()))}" for name, each in counts.items()]
        return "\n".join([*table, f"events: {events.total()}", *lines])


def _agents_log(story):
    path = story.box / "log"
    return path.read_text() if path.exists() else ""
