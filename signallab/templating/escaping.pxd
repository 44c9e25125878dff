cimport cython

from signallab.runtime cimport octets

cdef unsigned char _KEEP, _ENCODE, _AS_PLUS, _ENCODE_UNLESS_ESCAPE
cdef bytes _HEX_DIGITS

cdef class Encoder:
    cdef bytes _actions, _marks

    @cython.locals(actions=bytes, byte=cython.uchar, action=cython.uchar, encoded=bytearray, at=Py_ssize_t, size=Py_ssize_t, changes=Py_ssize_t)
    cpdef bytes encode(self, bytes data)

cdef bint _are_digits(bytes data, Py_ssize_t at) except -1

@cython.locals(character=Py_UCS4)
cpdef str inside_json_string(str text)
