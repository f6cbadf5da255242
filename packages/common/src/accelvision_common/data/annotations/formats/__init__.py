"""One module for each format, each with a `FORMAT`. A new module here is found without being listed anywhere."""
