cimport cython
from libc.stdint cimport int64_t

from signallab.runtime cimport octets
from workers.protocols.http.hpack_encoder cimport HpackEncoder
from workers.protocols.http.requests cimport Prepared

cdef int DATA, HEADERS, END_HEADERS, USUAL_FRAME

cdef class FrameWriter:
    cdef readonly dict uploads
    cdef list _outgoing
    cdef HpackEncoder _encoder
    cdef int64_t _window, _stream_window, _max_frame

    cdef bytes take(self)
    cdef frame(self, int kind, int flags, int64_t number, bytes payload)
    @cython.locals(block=bytes, kind=int, start=Py_ssize_t)
    cdef head(self, int64_t number, Prepared request, int flags)
    @cython.locals(size=Py_ssize_t)
    cdef body(self, int64_t number, bytes body, int last_flags)
