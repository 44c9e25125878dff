cimport cython

from signallab.templating.scope cimport Expression, Scope
from signallab.templating.values cimport as_str

cpdef number(object value)
cpdef tidy(object result)

cdef class Chain(Expression):
    cdef Expression _first
    cdef list _operations
    cdef str _source

    @cython.locals(operand=Expression)
    cpdef evaluate(self, Scope scope)
