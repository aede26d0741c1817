"""What is kept on disk between runs: entries with their inventories, and the journal."""
