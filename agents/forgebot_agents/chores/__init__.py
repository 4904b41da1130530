"""Maintenance that the gateway has the agent account do outside any run: `doctor`, `gc`, free
space.
"""
