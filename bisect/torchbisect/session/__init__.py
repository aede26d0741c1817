"""The wiring: one machine's cache, indexes and sandbox, put behind the interfaces that the stages use."""
