cimport cython
from libc.stdint cimport int64_t

from signallab.templating.scope cimport Scope

cdef class Rule:
    cdef public object number, context
    cdef public int64_t hits
    cdef object _chance
    cdef tuple _stream
    cdef Scope _scope

    @cython.locals(scope=Scope)
    cpdef Scope scope(self, dict request)
