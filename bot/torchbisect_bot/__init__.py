"""The GitHub bot behind `bisect-bot`. It has no public Python interface."""
