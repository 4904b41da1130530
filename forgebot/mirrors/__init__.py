"""The gateway's bare copies of repositories, in which git looks into a push. They are a cache."""
