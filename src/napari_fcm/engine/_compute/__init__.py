"""How the engine runs: compilation, threads and progress. Nothing here knows about images."""
