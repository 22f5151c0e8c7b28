"""What stands in the way of a verdict that the kernel would give on the steps as they were read."""
