"""From package indexes to the ordered releases and nightlies that can be installed."""
