"""The process that carries out one run: it prepares a workspace and drives agents in it.

People watch and steer the agents on its terminal.
"""
