"""Parses and produces terminal input and output. Nothing here does I/O."""
