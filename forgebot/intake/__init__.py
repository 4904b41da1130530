"""Turns what webhooks and polls find into messages in threads' inboxes."""
