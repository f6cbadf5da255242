"""Reads the exports of labelling tools into one kind of record. Nothing here imports torch."""

from accelvision_common.data.annotations.alignment import Frame, align, is_upright
from accelvision_common.data.annotations.discovery import find_annotations, known_formats
from accelvision_common.data.annotations.records import AnnotatedImage, Annotation, AnnotationSet, Category, Shape

__all__ = [
    "AnnotatedImage",
    "Annotation",
    "AnnotationSet",
    "Category",
    "Frame",
    "Shape",
    "align",
    "find_annotations",
    "is_upright",
    "known_formats",
]
