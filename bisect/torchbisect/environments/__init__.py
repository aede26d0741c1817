"""From a `Candidate` to a read-only folder."""
