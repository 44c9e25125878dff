cimport cython

cdef class Endpoint:
    cdef readonly object order, rule, matcher, answer, pattern
    cdef readonly list names
    cdef readonly bint is_sure

cdef class Fork:
    cdef readonly Py_ssize_t depth
    cdef readonly list endpoints, shared
    cdef readonly bint is_open
    cdef readonly dict literals, by_method
    cdef readonly Fork other

cdef class Router:
    cdef readonly Fork root
    cdef list _endpoints
    cdef Py_ssize_t _forks

    @cython.locals(fork=Fork)
    cpdef Fork fork_of(self, list given)
