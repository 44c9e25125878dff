from signallab.runtime cimport octets

cdef Py_ssize_t _LONG_PIECE

cdef class BodySink:
    cdef readonly Py_ssize_t limit, size
    cdef list _earlier
    cdef bytes _latest

    cpdef feed(self, bytes data)
    cpdef close(self, Answer answer)

cdef class Answer:
    cdef public int outcome
    cdef public bytes body
    cdef public Py_ssize_t size
    cdef public object error
    cdef public BodySink sink
    cdef public dict trees
    cdef public double began, first_at, ended

    cpdef init(self, int outcome, bytes body, object error)
    cpdef init_more(self)
    cpdef int status(self) except -1
    cpdef list headers(self)
    cpdef list header_values(self, bytes name)
    cpdef bytes content(self)
    cpdef bint is_truncated(self) except -1
    cpdef let_go(self, Py_ssize_t size)

cpdef bytes whole_body(Answer response)
