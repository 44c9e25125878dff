from signallab.runtime cimport octets

cdef bytes _CONTROLS

cpdef bytes trimmed(bytes data, Py_ssize_t start, Py_ssize_t end)
cpdef bint has_control(bytes data) except -1
