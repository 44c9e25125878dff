cimport cython

from signallab.runtime cimport octets
from workers.protocols.http.urls cimport resolved

# They hold nothing that could lead back to them.
@cython.no_gc
cdef class Header:
    cdef readonly bytes name, value, line
    cdef readonly bint is_steady
    cdef public bytes hpack

@cython.no_gc
cdef class Prepared:
    cdef public object origin
    cdef public bytes method, target, body, written_url
    cdef public list headers
    cdef public tuple digest
    cdef public bint was_challenged, has_own_cookie
    cdef public tuple redirects
    cdef bytes _http1

    @cython.locals(copy=Prepared)
    cpdef Prepared copy(self, list headers)
    @cython.locals(pieces=list, header=Header)
    cpdef bytes written_for(self, bytes origin, bytes last_line)
    cpdef bytes as_http1(self)

@cython.locals(onward=Prepared, header=Header, method=bytes, headers=list)
cpdef Prepared redirected(Prepared request, int status, bytes location, object secrets=*, str rule=*)
