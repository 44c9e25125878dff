cimport cython

from signallab.runtime cimport octets

cdef int _CR, _LF, _COLON

cdef class LineReader:
    cdef readonly object failure
    cdef bytearray _begun
    cdef bint _after_cr

    @cython.locals(line=bytes)
    cpdef list feed(self, bytes data)
    cpdef list finish(self)
    @cython.locals(lines=list, last=int, rest=bytes)
    cdef list _lines(self, bytes data)

cdef class SseReader(LineReader):
    cdef bytes _data, _name
    cdef bytearray _more
    cdef bint _is_first

    @cython.locals(line=bytes, lines=list, events=list)
    cpdef list feed(self, bytes data)
    @cython.locals(colon=Py_ssize_t, value=bytes)
    cdef _read_field(self, bytes line)
    cdef _dispatch(self, bytes name, bytes data, list events)

cdef class ModelReader(SseReader):
    cdef readonly object usage
    cdef readonly bint has_ended, has_sent_reasoning

    cdef _dispatch(self, bytes name, bytes data, list events)
    cdef _read_event(self, bytes name, bytes data, list events)

cdef class OpenAiReader(ModelReader):
    @cython.locals(kind=str)
    cdef _read_event(self, bytes name, bytes data, list events)

cdef class AnthropicReader(ModelReader):
    @cython.locals(kind=str)
    cdef _read_event(self, bytes name, bytes data, list events)
