"""`make check-device`: every task on this machine's accelerator, summed up in one Markdown table."""
