"""One step as a graph for all sizes: its inputs, the facts about them, its decay, and the steps that repeat it."""
