"""A repository's `[environment]`: building it once, copying it, and starting its services.

The runner imports this package only for a repository that has the table.
"""
