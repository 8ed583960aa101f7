"""Compilation, threads and progress. Nothing here is specific to images."""
