"""What the sentences of a report say: versions, the symptom, and actual and expected output."""
