"""The ways to get a package's code into an environment, one for each value of `Source.via`."""
