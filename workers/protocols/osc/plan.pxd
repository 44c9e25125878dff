cimport cython

from signallab.documents.rendering cimport Field
from signallab.templating.scope cimport Scope
from signallab.templating.values cimport as_str

cdef list _ENDINGS

cdef class OscHole:
    cdef Field field

    cdef bytes write(self, Scope scope)

cdef class AddressHole(OscHole):
    cdef dict _written

    cdef bytes write(self, Scope scope)

cdef class NumberHole(OscHole):
    cdef object _kind, _pack
    cdef bint _takes_floats

    cdef bytes write(self, Scope scope)

cdef class StringHole(OscHole):
    cdef bytes write(self, Scope scope)

cdef class ArgumentHole(OscHole):
    cdef object _fill
    cdef bint _is_tag

    cdef bytes write(self, Scope scope)

cdef class MessagePlan:
    cdef list _pieces, _holes
    cdef Py_ssize_t _limit

    @cython.locals(pieces=list, place=Py_ssize_t, hole=OscHole, data=bytes)
    cdef bytes render(self, Scope scope)

cdef class PacketPlan:
    cdef list _messages
    cdef Field _time_tag
    cdef object _limit, _due_time, _time
    cdef bint _is_bundle, _is_bare, _is_relative

    @cython.locals(messages=list, message=MessagePlan)
    cpdef bytes render(self, Scope scope)

cdef bytes _string(bytes data)
