"""Single C++ files, recompiled against a wheel's headers and loaded ahead of its libraries."""
