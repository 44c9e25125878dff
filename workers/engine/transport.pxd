cimport cython

from workers.engine.system cimport Poller, Socket

cdef object _RECORD

cdef class Receiver:
    cpdef data_received(self, bytes data)

cdef class TlsSession:
    cdef readonly object incoming, outgoing, state, error
    cdef readonly bint has_ended
    cdef object _take, _read, _give, _write

    cpdef bytes encrypt(self, bytes plain)
    @cython.locals(pieces=list, piece=bytes)
    cpdef bytes decrypt(self, bytes data)

cdef class Transports:
    cdef readonly Poller poller
    cdef readonly dict by_descriptor
    cdef object _loop

    @cython.locals(transport=Transport)
    cpdef serve(self)

cdef class Transport:
    cdef readonly Socket socket
    cdef readonly TlsSession tls
    cdef readonly object write_error
    cdef Transports _transports
    cdef Receiver _receiver
    cdef object _connected, _unsent
    cdef int _descriptor
    cdef Py_ssize_t _sent
    cdef bint _is_reading, _is_closing

    cpdef write(self, bytes data)
    cpdef resume_reading(self)
    cpdef bint has_unsent(self) except -1
    @cython.locals(data=bytes)
    cpdef serve(self)
    cdef _send(self, bytes data)
    cdef Py_ssize_t _taken_of(self, bytes data, Py_ssize_t start) except -1
    @cython.locals(tls=TlsSession, plain=bytes)
    cpdef _decrypt(self, bytes data)
