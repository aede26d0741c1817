"""What has a fixed shape: Markdown, tracebacks, sessions, commands, tables and package lists."""
