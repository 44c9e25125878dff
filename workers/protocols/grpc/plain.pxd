cimport cython
from libc.stdint cimport uint64_t

from signallab.runtime cimport octets

cdef int _TEXT, _BYTES, _MESSAGE, _BOOL, _ENUM, _WHOLE, _ZIGZAG, _REAL
cdef list _ONE_BYTE
cdef frozenset _DEFAULTS

cdef class PlainWriter:
    cdef object _message
    cdef dict _fields
    cdef Py_ssize_t _count

    @cython.locals(fields=dict, pieces=list, field=_Field)
    cpdef bytes write(self, object value)

cdef class _Field:
    cdef Py_ssize_t position
    cdef int _kind
    cdef object _pack, _least, _most
    cdef bint _is_repeated, _is_packed, _omits_default
    cdef PlainWriter _inner
    cdef dict _numbers
    cdef bytes _tag

    @cython.locals(data=bytes, values=list)
    cdef bytes write(self, object given)
    @cython.locals(kind=int, is_number=bint)
    cdef bytes _value(self, object given)

cdef bytes _with_length(bytes data)
@cython.locals(rest=uint64_t, packed=uint64_t, size=int)
cdef bytes _varint(object number)
