"""Refuses a run's push that would destroy a person's commit or publish a secret."""
