"""What the sentences of a report say: versions, the symptom, and actual and expected output.

These rules are frozen: a misreading is mended by correcting the spec.
"""
