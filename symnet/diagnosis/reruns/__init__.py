"""Faults that no replay can show, because the mended program runs otherwise: in another order, or on other arrays.

The text and the run suggest small edits. Each is tested by reading and checking the whole program again.
"""

from symnet.diagnosis.reruns.search import Reruns

__all__ = ["Reruns"]
