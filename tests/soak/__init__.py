"""A seeded campaign of faults against a real Gitea, gateway, bridge and runners."""
