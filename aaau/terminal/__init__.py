"""What terminals say and show. Nothing here does I/O."""
