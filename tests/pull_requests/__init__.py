"""A pull request's whole life on a real Gitea: one month of it, and a seeded campaign."""
