"""From the code in a report to scripts that can run."""
