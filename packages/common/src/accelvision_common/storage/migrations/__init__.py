"""The only code in this package that knows an earlier format. Each task has its own part in `TASK.migrations`."""
