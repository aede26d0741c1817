"""The stages from a report to a `Verdict`. They ask a `Lab` for probes and write to a `Notebook`."""
