cimport cython

from signallab.templating.scope cimport Expression, Scope
from signallab.templating.values cimport as_str, part_of, structured

cdef class Lookup(Expression):
    cdef object _use
    cdef str _name
    cdef tuple _parts
    cdef bint _may_be_variable, _may_be_text, _is_secret

    cpdef read(self, Scope scope, bint may_lack)
    cpdef bint is_unset(self, Scope scope) except -1

cdef class JourneyPart(Expression):
    cdef Lookup _own
    cdef bint _is_user

cdef class Indexed(Expression):
    cdef Expression _whole
    cdef list _keys
    cdef str _name

    @cython.locals(key=Expression)
    cpdef evaluate(self, Scope scope)

cdef class Counter(Expression):
    pass

cdef class Now(Expression):
    pass

cdef class IsoNow(Expression):
    pass

cdef class Attribute(Expression):
    cdef object _read
