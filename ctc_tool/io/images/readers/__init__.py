"""One reader per image format. Each returns lazy stacks, and imports its library on use."""
