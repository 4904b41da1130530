"""GitLab on loopback, after its documentation and source. No description checks it."""

from tests.support.fake_gitlab.site import GitLabSite

__all__ = ["GitLabSite"]
