from signallab.templating.scope cimport Scope
from signallab.templating.template cimport Template

cdef class Field:
    cdef readonly object text
    cdef readonly Template template
    cdef bint _has_check

    cpdef render(self, Scope scope)
    cpdef bytes render_bytes(self, Scope scope)

cdef class Argument(Field):
    cdef Py_ssize_t _position

cpdef filled(value, Scope scope)
