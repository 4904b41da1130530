"""A sealed run's network: its namespace, the proxy that leads out of it, and the model relay."""
