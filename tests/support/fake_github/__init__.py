"""GitHub on loopback, laid out as Enterprise Server and held to GitHub's OpenAPI description."""

from tests.support.fake_github.site import GitHubSite

__all__ = ["GitHubSite"]
