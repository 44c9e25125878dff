cimport cython

from signallab.runtime cimport octets
from signallab.templating.escaping cimport Encoder

cdef Encoder TARGET

@cython.locals(start=Py_ssize_t, end=Py_ssize_t, at=Py_ssize_t, mark=cython.uchar)
cpdef Py_ssize_t server_end(bytes url) except -1
@cython.locals(end=Py_ssize_t, dot=Py_ssize_t, target=bytes)
cpdef bytes target_of(bytes url, Py_ssize_t start=*)
cpdef tuple resolved(object origin, bytes target, bytes reference)
