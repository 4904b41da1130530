"""`forgebot init`, and what ties the gateway to systemd."""
