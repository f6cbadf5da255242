"""Readers of the annotation formats that are specific to text detection."""
