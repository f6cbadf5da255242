"""Turns the poses of single frames into smooth motions.

F counts the frames of a track and N its points. Points are arrays (F, N, 2) or (F, N, 3), with NaN where absent.
"""
