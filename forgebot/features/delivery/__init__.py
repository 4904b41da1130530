"""Verified delivery: plan, build, verify, review and fix, then one decision by a person."""
