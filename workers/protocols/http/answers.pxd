cimport cython

from workers.engine.answers cimport Answer, BodySink

cdef Py_ssize_t MAX_BODY

cdef class HttpAnswer(Answer):
    cdef public bint sets_cookie, is_our_text
    cdef public str stream
    cdef public object request
    cdef public bytes coding
    cdef bytes _content
    cdef bint _is_cut

    @cython.locals(values=list)
    cpdef bytes content_type(self)
    @cython.locals(plain=bytes)
    cpdef bytes content(self)
    cdef bytes _as_utf8(self, bytes plain)

cdef class BodySearch:
    cdef readonly bint is_found
    cdef bytes _wanted, _tail

    @cython.locals(seen=bytes)
    cpdef feed(self, bytes data)

cdef class PlainBody(BodySink):
    cdef readonly object failure
    cdef readonly BodySearch search
    cdef object _decompressor

    cdef _take(self, bytes plain)
