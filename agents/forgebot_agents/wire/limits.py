"""The fixed numbers and names that the gateway and a runner agree on."""

LAUNCH_DESCRIPTOR = 3
LONG_POLL_SECONDS = 25
CHECKOUT_HEADER = "Forgebot-Checkout"
"""Marks the runner's own fetches, which it repeats if they fail."""
MAX_REPORT_BYTES = 8 * 1024 * 1024
MAX_REPORTS = 1000
"""The most reports in one request. `MAX_REPORT_BYTES` is also for one request."""
MAX_ANSWER_CHARACTERS = 1_000_000
MAX_LEFTOVERS = 250
MAX_LOGIN_TOKENS = 200
MAX_MODEL_CHARACTERS = 200
MAX_REPO_FILE = 1024 * 1024
