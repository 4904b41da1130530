"""Sets a machine up for `forgebot init`, and adds hosts for `forgebot host add`."""
