cimport cython

from signallab.runtime cimport octets

cdef list _METHODS, _SPECIAL
cdef bytes _VERSION, _LENGTH, _IN_TARGET, _IN_VALUE, _IN_NAME, _DIGITS

@cython.locals(
    method=bytes, target_end=Py_ssize_t, first=Py_ssize_t, at=Py_ssize_t, length=Py_ssize_t,
    colon=Py_ssize_t, end=Py_ssize_t,
)
cpdef ordinary_request(bytes data, peer)

@cython.locals(name=bytes)
cdef bint _is_special(bytes data, Py_ssize_t at, Py_ssize_t colon) except -1
