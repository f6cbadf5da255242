"""Reads the exports of labelling tools into one kind of record. Nothing here imports torch."""
