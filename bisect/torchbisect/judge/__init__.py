"""What runs mean: good, bad, or a skip with its reason. Only the reported failure is bad."""
