"""The steps of an investigation. Each takes what it needs as arguments and returns a value."""
