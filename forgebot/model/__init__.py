"""A thread's state, its inputs and effects, and the state machine over them. No I/O."""
