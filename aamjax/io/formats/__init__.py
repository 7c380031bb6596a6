"""One module for each annotation format. Each reads `Record`s from a path, and most write them."""
