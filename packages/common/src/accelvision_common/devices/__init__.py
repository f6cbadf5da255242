"""Devices: choosing one, what it can do, and the processes that share a job."""
