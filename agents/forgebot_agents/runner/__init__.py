"""One run: a workspace, its agents, and a terminal on which people watch and steer them."""
