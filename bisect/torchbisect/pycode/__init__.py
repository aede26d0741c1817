"""All that reads Python source. Nothing here runs it."""
