cimport cython
from libc.stdint cimport uint64_t

from signallab.templating.scope cimport Expression, Scope, random_bits
from signallab.templating.values cimport as_str, structured

cdef uint64_t _LOW_48_BITS

cdef class Uuid(Expression):
    @cython.locals(high=uint64_t, low=uint64_t)
    cpdef evaluate(self, Scope scope)

cdef class Pick(Expression):
    cdef list _choices

    @cython.locals(count=uint64_t, chosen=Expression)
    cpdef evaluate(self, Scope scope)

cdef class RandomItem(Expression):
    cdef Expression _items

    @cython.locals(count=uint64_t)
    cpdef evaluate(self, Scope scope)

cdef class Bounds:
    cdef list _arguments
    cdef object _read, _invalid
    cdef tuple _fixed

    cpdef tuple within(self, Scope scope)

cdef class RandomInt(Expression):
    cdef Bounds _bounds

cdef class RandomFloat(Expression):
    cdef Bounds _bounds

cdef class Wave(Expression):
    cdef Bounds _settings
    cdef object _periodic
    cdef bint _has_rate
