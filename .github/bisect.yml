# The bot's configuration for this repository. docs/reference.md lists every key.
version: 1

# Most issues here are about the tool and not about PyTorch, so it runs only when asked.
triggers:
  opened: false
  edited: false
  labels: [bisect]

commands:
  role: triage
  budget: 1h
  build: false
