"""What is done with labels: scores, objects, measurements and sweeps."""
