"""Where the text of a report comes from: files, saved threads and GitHub."""
