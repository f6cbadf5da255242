"""The networks and their geometry.

B counts samples, N points and D basis shapes. Points are (B, 2, N) or (B, 3, N), with x to the right, y down and z
away from the camera, and masks are (B, N). The paper calls the factorisation network phi, and the
canonicalisation network psi.
"""
