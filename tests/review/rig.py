"""A deployment, with the steps by which people follow reviews on Gitea."""

import json
import re

from tests.delivery.rig import Delivering
from tests.support.waiting import PATIENCE, until


def answer(*findings, **more):
    return json.dumps({"findings": findings, **more})


class Reviewing(Delivering):
    def review(self, pull, count=1):
        """Wait for that review and the end of its run, and return its summary."""

        def posted():
            found = [each["body"] for each in self.reviews(pull) if each["body"]]
            return found[count - 1 : count]

        [summary] = self._until_posted(posted, f"review {count}", 2 * PATIENCE)
        self.rest()
        return summary.rpartition("\n\n<!--")[0]

    def summary(self, pull, words):
        """Wait for the review that has these words, on a fake forge."""

        def posted():
            notes = self.site.thread_of(pull).notes
            return [each.body for each in notes if words in (each.body or "")]

        [summary] = until(posted, f"a review with {words}", 2 * PATIENCE)
        self.rest()
        return summary

    def rest(self):
        def is_at_rest():
            with self.database() as db:
                jobs = db.execute("SELECT 1 FROM review_jobs WHERE is_open").fetchall()
                runs = db.execute("SELECT 1 FROM runs WHERE ended_at IS NULL").fetchall()
            return not (jobs or runs)

        until(is_at_rest, "the work to end", 2 * PATIENCE)

    def findings(self, pull):
        """The inline comments that begin a finding's discussion, by its id."""
        found = {}
        for post in self.site.posts(pull, self.bot):
            if post.path and (name := re.search(r"\*\*(F\d+):", post.text)):
                assert name[1] not in found, "it was posted twice"
                found[name[1]] = post
        return found

    def post_with(self, topic, words):
        def found():
            return [post for post in self.site.posts(topic, self.bot) if words in post.text]

        [post] = self._until_posted(found, f"a post with {words}", 2 * PATIENCE)
        return post

    def obey(self, topic, text):
        """Give a command, and return the bot's reply."""
        before = {post.id for post in self.site.posts(topic, self.bot)}
        self.tell(topic, text)

        def reply():
            posts = (post for post in self.site.posts(topic, self.bot) if post.id not in before)
            return [post.text for post in posts if "forgebot:status:" not in post.text]

        return self._until_posted(reply, f"a reply to {text}", 2 * PATIENCE)[0].partition(
            "\n\n<!--"
        )[0]
