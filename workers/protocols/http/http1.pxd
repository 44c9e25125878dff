cimport cython
from libc.stdint cimport int64_t

from signallab.runtime cimport octets
from workers.engine.answers cimport BodySink
from workers.engine.channel cimport Waiter
from workers.engine.header_values cimport trimmed
from workers.protocols.http.answers cimport HttpAnswer

cdef int _HEAD, _COUNTED, _UNTIL_CLOSE, _CHUNK_SIZE, _CHUNK_DATA, _CHUNK_END, _TRAILERS, _DONE
cdef unsigned char _TAB, _LF, _CR, _SPACE, _COLON, _LOWER
cdef int _UNKNOWN, _MAX_DIGITS

cdef class Http1Answer(HttpAnswer):
    cdef public bytes head

    @cython.locals(head=bytes, found=list, at=Py_ssize_t)
    cpdef list header_values(self, bytes name)
    @cython.locals(head=bytes, end=Py_ssize_t)
    cdef bytes _value_from(self, Py_ssize_t at)

cdef class ResponseParser:
    cdef readonly Http1Answer answer
    cdef readonly bint keeps_alive
    cdef readonly bytes surplus
    cdef int _state
    cdef Waiter _waiter
    cdef BodySink _sink
    cdef bint _has_body, _is_chunked
    cdef bytes _unfinished
    cdef Py_ssize_t _read
    cdef int64_t _left

    cpdef begin(self, Waiter waiter, bint has_body)
    @cython.locals(at=Py_ssize_t, after=Py_ssize_t)
    cpdef bint feed(self, bytes data) except -1
    cdef _finish(self)
    @cython.locals(at=Py_ssize_t, end=Py_ssize_t, size=Py_ssize_t, name_size=Py_ssize_t, first=cython.uchar)
    cdef Py_ssize_t _read_head(self, bytes data, Py_ssize_t start) except -2
    @cython.locals(status=int64_t, answer=Http1Answer)
    cdef _read_status_line(self, bytes data, Py_ssize_t at, Py_ssize_t end)
    @cython.locals(answer=Http1Answer, value_at=Py_ssize_t)
    cdef _read_header(self, bytes data, Py_ssize_t at, Py_ssize_t name_size, Py_ssize_t end)
    cdef _read_connection(self, bytes data, Py_ssize_t at, Py_ssize_t end)
    cdef _read_length(self, bytes data, Py_ssize_t at, Py_ssize_t end)
    cdef _read_transfer_codings(self, bytes data, Py_ssize_t at, Py_ssize_t end)
    @cython.locals(answer=Http1Answer)
    cdef _begin_body(self)
    @cython.locals(size=int64_t)
    cdef Py_ssize_t _read_data(self, bytes data, Py_ssize_t at) except -2
    @cython.locals(end=Py_ssize_t)
    cdef Py_ssize_t _read_chunk_line(self, bytes data, Py_ssize_t at) except -2

@cython.locals(value=int64_t, digits=int)
cdef int64_t _number(bytes data, Py_ssize_t at, Py_ssize_t end) except -2
@cython.locals(size=int64_t, at=Py_ssize_t, byte=cython.uchar, digit=int)
cdef int64_t _chunk_size(bytes data, Py_ssize_t start) except -2
