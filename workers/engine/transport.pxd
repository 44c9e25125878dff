cimport cython

from signallab.runtime cimport octets
from workers.engine.system cimport Poller, Socket, clock

cdef object _RECORD
cdef Py_ssize_t _BATCH

cdef class Receiver:
    cpdef data_received(self, bytes data)
    cpdef leaving(self, double written, double now)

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
    cdef readonly list holding
    cdef dict _connecting
    cdef object _loop

    @cython.locals(ready=list, first=Py_ssize_t, batch=list)
    cpdef serve(self)
    @cython.locals(transport=Transport, holding=list)
    cdef _serve_batch(self, list batch)

cdef class Transport:
    cdef readonly Socket socket
    cdef readonly TlsSession tls
    cdef readonly object write_error
    cdef Transports _transports
    cdef Receiver _receiver
    cdef object _connected, _error
    cdef list _unsent
    cdef bytes _received, _held, _held_encrypted
    cdef double _held_since
    cdef int _descriptor
    cdef Py_ssize_t _sent
    cdef bint _is_reading, _is_closing, _has_ended

    cpdef write(self, bytes data)
    cpdef resume_reading(self)
    cpdef bint has_unsent(self) except -1
    @cython.locals(data=bytes)
    cpdef receive(self)
    @cython.locals(tls=TlsSession)
    cpdef decrypt(self)
    cpdef deliver(self)
    cpdef encrypt_held(self)
    cpdef send_held(self)
    cdef _flush(self)
    cdef bytes _encrypted(self, bytes data)
    cdef _send(self, bytes data)
    cdef Py_ssize_t _taken_of(self, bytes data, Py_ssize_t start) except -1
