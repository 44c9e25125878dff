cimport cython
from libc.stdint cimport uint64_t

from signallab.templating.scope cimport Expression, Scope

cdef class Fake(Expression):
    cdef list _pools

    @cython.locals(words=list, pool=list, size=uint64_t)
    cpdef evaluate(self, Scope scope)
