cimport cython

@cython.locals(seen=dict, part=str)
cpdef dict view(request, dict params, tuple parts)
