"""The trainings in a trace: their weights, their steps, and the outputs and targets of each."""
