"""What lies between a gradient and the move of its weight."""
