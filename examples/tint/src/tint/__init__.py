"""Tells warm images from cold ones: a complete task that imports only `accelvision_common.api`."""
