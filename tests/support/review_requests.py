"""Reads whom a forge has told to review a pull request."""

from tests.support.forge_site import GiteaSite


def requests_for_review(site, pull):
    """The login in each request that notified someone, oldest first."""
    if not isinstance(site, GiteaSite):
        threads = site.repos[int(pull.project.id)].threads
        [found] = [each for each in threads if (each.kind, each.number) == ("pull", pull.number)]
        return [user.login for user in found.review_requests]
    path = f"/repos/{pull.project.name}/issues/{pull.number}/timeline?limit=50"
    steps = [each for each in site.gitea.api("GET", path) if each["type"] == "review_request"]
    return [each["assignee"]["login"] for each in steps if not each["removed_assignee"]]
