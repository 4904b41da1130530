"""The public listener: webhooks, health and the operator's API."""
