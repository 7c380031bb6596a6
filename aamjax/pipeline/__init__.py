"""The functions behind the commands. They take arrays or file names, and work in batches."""
