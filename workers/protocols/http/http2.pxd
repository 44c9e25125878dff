cimport cython
from libc.stdint cimport int64_t

from signallab.runtime cimport octets
from workers.protocols.http.hpack_decoder cimport Decoder
from workers.protocols.http.hpack_encoder cimport Encoder
from workers.protocols.http.requests cimport Prepared

cdef int _DATA, _HEADERS, _SETTINGS, _END_STREAM, _END_HEADERS, _PADDED, _PRIORITY, _USUAL_FRAME
cdef int64_t _LARGEST

cdef class Stream:
    cdef public int64_t id, size, unacknowledged
    cdef public int status
    cdef public list fields, trailers
    cdef public bint has_body, always_sends_data, stays_open

    cpdef on_head(self)
    cpdef on_data(self, bytes data)
    cpdef on_end(self)

cdef class Http2Client:
    cdef readonly list outgoing
    cdef readonly dict streams
    cdef public int64_t limit, _next_id
    cdef readonly bint has_settings, is_going_away
    cdef Encoder _encoder
    cdef Decoder _decoder
    cdef object _goodbye
    cdef bytes _unread
    cdef tuple _unfinished
    cdef dict _uploads
    cdef int64_t _unacknowledged, _send_window, _stream_send_window, _max_frame

    cpdef bytes take_outgoing(self)
    @cython.locals(number=int64_t, block=bytes, body=bytes, size=Py_ssize_t, flags=int)
    cpdef start(self, Stream stream, Prepared request)
    @cython.locals(at=Py_ssize_t, last_head=Py_ssize_t, size=Py_ssize_t, kind=int, flags=int, number=int64_t, payload=bytes)
    cpdef feed(self, bytes data)
    @cython.locals(stream=Stream, size=Py_ssize_t)
    cdef _take_data(self, int64_t number, int flags, bytes payload)
    @cython.locals(stream=Stream, fields=list, status=int)
    cdef _take_head(self, int64_t number, int flags, bytes block)
    @cython.locals(field=tuple, name=bytes)
    cdef _finish(self, Stream stream)
    cdef _make_room(self, Stream stream, Py_ssize_t size)
    cdef _send(self, int kind, int flags, int64_t number, bytes payload)
