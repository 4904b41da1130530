"""What the gateway needs done as the agent account, outside any run: `doctor`, `gc`, free space."""
