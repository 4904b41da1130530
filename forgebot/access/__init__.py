"""Who may ask, and in which repositories."""
