"""Starting programs as the agent account, and ending all that they started."""
