"""The stages from a report to a `Verdict`. They get runs from a `Tester`, and report what they learn as events."""
