"""The parts of the ``auto`` method. `solver.Adaptive` joins them, and ``docs/auto.md`` describes the model."""
