cimport cython

cdef class RouteEntry:
    cdef readonly object order, rule, matcher, answer, pattern
    cdef readonly list names
    cdef readonly bint always_matches

cdef class Prefix:
    cdef readonly Py_ssize_t depth
    cdef readonly list entries, shared
    cdef readonly bint is_expanded
    cdef readonly dict literals, by_method
    cdef readonly Prefix other

cdef class Router:
    cdef readonly Prefix root
    cdef list _entries
    cdef Py_ssize_t _prefixes

    @cython.locals(prefix=Prefix)
    cpdef Prefix prefix_of(self, list given)
