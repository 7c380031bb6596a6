"""The command line: flags in, one library call, files out."""
