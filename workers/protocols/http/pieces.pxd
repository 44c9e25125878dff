cimport cython

from signallab.runtime cimport octets
from signallab.documents.rendering cimport Field
from signallab.templating.escaping cimport Encoder
from signallab.templating.scope cimport Scope
from workers.engine.header_values cimport has_control, trimmed
from workers.protocols.http.requests cimport Header

cdef bytes _BOUNDARY

cdef class Piece:
    cdef readonly Field field
    cdef readonly bytes constant
    cdef Encoder _encoder

    cpdef bytes render(self, Scope scope)
    @cython.locals(data=bytes)
    cpdef bytes render_line(self, Scope scope)

cdef class HeaderPlan:
    cdef readonly Piece name
    cdef Piece _value
    cdef Header _latest

    @cython.locals(header=Header, is_steady=bint, name=bytes)
    cpdef Header render(self, Scope scope)

cdef class Body:
    cdef readonly bytes content_type
    cdef Piece _piece

    cpdef bytes render(self, Scope scope)

cdef class Form(Body):
    cdef list _fields

    @cython.locals(pieces=list, name=Piece, value=Piece)
    cpdef bytes render(self, Scope scope)

cdef class Multipart(Body):
    cdef list _parts

    @cython.locals(pieces=list, part=_PartPlan, is_taken=bint, at=Py_ssize_t, boundary=bytes)
    cpdef bytes render(self, Scope scope)

cdef class _PartPlan:
    cdef Piece _name, _content, _filename, _type
    cdef bint _holds_boundary

    cpdef bint render_into(self, list pieces, Scope scope) except -1
