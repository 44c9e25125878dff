cimport cython

from signallab.templating.scope cimport Scope
from signallab.templating.template cimport Template
from workers.engine.json_bodies cimport keepable
from workers.engine.user cimport Operation, User

cdef class Assignment:
    cdef readonly str name
    cdef bint _is_json
    cdef Template _template

    cpdef value(self, Scope scope)

cdef class SetVariables(Operation):
    cdef list _assignments

    @cython.locals(assignment=Assignment)
    cpdef Operation run(self, User user)
