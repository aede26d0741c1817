"""The ways to prove a commit. Each has a search that yields a `Flip`, and its own part of the six checks."""
