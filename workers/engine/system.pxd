cpdef double clock() noexcept
cpdef Py_ssize_t find_byte(bytes data, int byte, Py_ssize_t start, Py_ssize_t end) except -2
cpdef bint has_word(bytes data, Py_ssize_t at, bytes word) except -1

cdef class Socket:
    cdef int _descriptor
    cdef readonly double arrived

    cpdef bytes receive(self)
    cpdef Py_ssize_t send(self, bytes data, Py_ssize_t start) except -1

cdef class Poller:
    cdef readonly int descriptor

    cpdef watch(self, int descriptor, bint to_read, bint to_write)
    cpdef list ready(self)
