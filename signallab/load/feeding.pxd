cimport cython
from libc.stdint cimport int64_t, uint64_t

from signallab.templating.scope cimport Scope, random_bits

cdef class Feeder:
    cdef readonly object exhausted
    cdef list _feeds, _for_user, _for_first_pass, _for_later_passes

    cpdef bint start_pass(self, Scope scope) except -1
    @cython.locals(feed=_Feed, position=int64_t)
    cdef bint _feed(self, list feeds, Scope scope) except -1

cdef class _Feed:
    cdef readonly str name, order
    cdef readonly object rows
    cdef readonly dict taken
    cdef readonly int64_t count
    cdef int64_t _next, _stride
    cdef uint64_t _key

    @cython.locals(bits=object, position=int64_t)
    cpdef int64_t take(self, Scope scope) except -1
