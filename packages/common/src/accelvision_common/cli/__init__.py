"""The command line that every task shares. Nothing here imports torch before the arguments are understood."""
