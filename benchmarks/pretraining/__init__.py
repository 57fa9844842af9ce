"""Training of the `general` network on stills, movies and simulated clips, at every scale."""
