"""The search as Ray Tune runs it: a trainable, a searcher, a scheduler, stoppers and callbacks."""
