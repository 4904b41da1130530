"""The question whether a run may spend more than `max_usd_per_run`."""
