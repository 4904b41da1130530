"""The server behind `aaau-server`."""
