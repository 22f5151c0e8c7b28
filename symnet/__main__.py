import sys

sys.path.append(sys.path.pop(0))  # Python puts the working folder first, where a `numpy.py` may be someone's exercise.

from symnet.cli import command  # noqa: E402

command()
