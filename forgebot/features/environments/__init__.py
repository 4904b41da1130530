"""A repository's `[environment]`: checking it for runs, and keeping hosts' builds current."""
