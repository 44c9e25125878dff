cimport cython

from signallab.runtime cimport octets
from workers.engine.answers cimport Answer, BodySink
from workers.engine.events cimport EventSink
from workers.protocols.http.answers cimport HttpAnswer, BodySearch
from workers.protocols.http.streams cimport LineReader, ModelReader

cdef class Events(EventSink):
    cdef readonly BodySearch search
    cdef readonly Py_ssize_t plain_size
    cdef object _decompressor
    cdef LineReader _reader
    cdef bint _keeps_events, _began_with_end

    @cython.locals(before=Py_ssize_t, seen=bytes)
    cdef _take(self, bytes plain, list events)
