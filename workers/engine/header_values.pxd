cimport cython

from signallab.runtime cimport octets

cpdef bytes trimmed(bytes data, Py_ssize_t start, Py_ssize_t end)
@cython.locals(byte=cython.uchar)
cpdef bint has_control(bytes data) except -1
