cimport cython

from signallab.runtime cimport octets
from workers.protocols.http.requests cimport Header, Prepared

cdef int _NEWEST, _INDEXED
cdef list _BYTES
cdef bytes _GET, _POST, _HTTP, _HTTPS, _PATH

cdef class HpackEncoder:
    cdef dict _entries
    cdef Py_ssize_t _size, _room
    cdef bytes _update

    @cython.locals(method=bytes, pieces=list, header=Header, before=Py_ssize_t)
    cpdef bytes encode(self, Prepared request)
    cdef bint _admits(self, Header header) except -1

cdef bytes _literal(Header header)
cdef bytes _string(bytes data)
cdef bytes _integer(Py_ssize_t value, int most, int flags)
