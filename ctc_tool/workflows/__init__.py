"""Tasks that combine several stages or runs."""
