"""Code that runs beside the target. It needs only NumPy, on Python 3.7 or later."""
