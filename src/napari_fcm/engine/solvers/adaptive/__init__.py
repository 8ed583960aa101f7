"""The parts of the ``auto`` method. `solver.Adaptive` joins them; ``docs/auto.md`` has the fit."""
