"""`/review`, and what follows from one: replies, `/dismiss`, `/apply` and `/remember`."""
