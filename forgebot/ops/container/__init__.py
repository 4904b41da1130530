"""What takes the place of systemd in forgebot's image."""
