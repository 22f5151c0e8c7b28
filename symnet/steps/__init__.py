"""From the trace of a program to what can be said of its trainings. Each of these imports only from those above it.

updates, flow
exploration
finding
optimiser
lifting
loss
doubts
training, examples, export, propose
"""
