"""The running gateway as a whole: its process, its plugins, its workers and its upkeep."""
