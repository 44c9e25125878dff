cimport cython

from signallab.templating.scope cimport Scope
from signallab.templating.template cimport Template
from workers.engine.user cimport Operation, User

cdef object _LEAST, _MOST

cdef class Assignment:
    cdef readonly str name
    cdef bint _is_json
    cdef Template _template

    cpdef value(self, Scope scope)

cdef class Set(Operation):
    cdef list _assignments

    @cython.locals(assignment=Assignment)
    cpdef Operation run(self, User user)
