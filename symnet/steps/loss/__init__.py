"""The losses that a program computes, and the one against which each step is judged."""
