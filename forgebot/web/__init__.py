"""The public listener: webhooks, health, the operator's API and the status page."""
