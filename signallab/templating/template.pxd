cimport cython

from signallab.runtime cimport octets
from signallab.templating.scope cimport Expression, Scope
from signallab.templating.values cimport as_bytes, as_str

cdef class Template:
    cdef readonly str first
    cdef readonly list holes, uses
    cdef readonly Expression sole
    cdef list _expressions, _texts, _data

    @cython.locals(texts=list, size=Py_ssize_t, at=Py_ssize_t, expression=Expression, text=str)
    cpdef str render(self, Scope scope)
    @cython.locals(pieces=list, size=Py_ssize_t, at=Py_ssize_t, expression=Expression, data=bytes)
    cpdef bytes render_bytes(self, Scope scope)
    cpdef value(self, Scope scope)

cdef Py_ssize_t _within_limit(Py_ssize_t size) except -1
