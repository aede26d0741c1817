"""What a user brings beside a report: a checkout, data and lock files. None of it is ever run here."""
