cpdef double clock() noexcept

cdef class Socket:
    cdef int _descriptor
    cdef readonly double arrived

    cpdef bytes receive(self)
    cpdef Py_ssize_t send(self, bytes data, Py_ssize_t start) except -1

cdef class Poller:
    cdef readonly int descriptor

    cpdef watch(self, int descriptor, bint to_read, bint to_write)
    cpdef list ready(self)
