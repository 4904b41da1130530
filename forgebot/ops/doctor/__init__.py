"""`forgebot doctor`: checks each link from forge to agent, and says how to mend it."""
