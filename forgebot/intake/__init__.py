"""From a webhook or a poll to a message in a thread's inbox."""
