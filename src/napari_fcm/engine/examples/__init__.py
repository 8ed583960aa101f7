"""Finds objects like the outlined examples: proposes many, rates each, and keeps the best."""
