cimport cython

from signallab.templating.arithmetic cimport number, tidy
from signallab.templating.escaping cimport Encoder, inside_json_string
from signallab.templating.names cimport Lookup
from signallab.templating.scope cimport Expression, Scope
from signallab.templating.values cimport as_bytes, as_str, bounded, structured

cdef class Applied(Expression):
    cdef object _function
    cdef Expression _argument

cdef class Encoded(Expression):
    cdef Expression _argument
    cdef Encoder _encoder

cdef class Default(Expression):
    cdef Expression _value, _fallback
    cdef Lookup _name

cdef class Concat(Expression):
    cdef list _arguments

    @cython.locals(argument=Expression, size=Py_ssize_t, has_bytes=bint)
    cpdef evaluate(self, Scope scope)

cdef class Hash(Expression):
    cdef Expression _key, _value
    cdef object _hash, _write

cdef class Round(Expression):
    cdef Expression _value
    cdef object _unit
