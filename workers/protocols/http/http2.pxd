cimport cython
from libc.stdint cimport int64_t

from signallab.runtime cimport octets
from workers.protocols.http.hpack_decoder cimport HpackDecoder
from workers.protocols.http.http2_writer cimport FrameWriter
from workers.protocols.http.requests cimport Prepared

cdef int DATA, HEADERS, SETTINGS, END_STREAM, END_HEADERS, PADDED, PRIORITY, USUAL_FRAME
cdef int64_t LARGEST

cdef class Http2Stream:
    cdef public int64_t id, size, unacknowledged
    cdef public int status
    cdef public list fields, trailers
    cdef public bint has_body, always_sends_data, stays_open

    cpdef on_head(self)
    cpdef on_data(self, bytes data)
    cpdef on_end(self)

cdef class Http2Client:
    cdef readonly dict streams
    cdef public int64_t limit, _next_id
    cdef readonly bint has_settings, is_going_away
    cdef FrameWriter _writer
    cdef HpackDecoder _decoder
    cdef object _goodbye
    cdef bytes _unread
    cdef tuple _unfinished
    cdef int64_t _unacknowledged

    cpdef bytes take_outgoing(self)
    @cython.locals(number=int64_t, sends_data=bint)
    cpdef start(self, Http2Stream stream, Prepared request)
    @cython.locals(at=Py_ssize_t, last_head=Py_ssize_t, size=Py_ssize_t, kind=int, flags=int, number=int64_t, payload=bytes)
    cpdef feed(self, bytes data)
    @cython.locals(stream=Http2Stream, size=Py_ssize_t)
    cdef _take_data(self, int64_t number, int flags, bytes payload)
    @cython.locals(stream=Http2Stream, fields=list, status=int)
    cdef _take_head(self, int64_t number, int flags, bytes block)
    @cython.locals(field=tuple, name=bytes)
    cdef _finish(self, Http2Stream stream)
    cdef _make_room(self, Http2Stream stream, Py_ssize_t size)
