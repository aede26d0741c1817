"""Python code as functions and other definitions, which can be compared and moved between versions."""
