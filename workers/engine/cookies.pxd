cimport cython

from signallab.runtime cimport octets
from workers.engine.header_values cimport has_control, trimmed

cdef double _NEVER

cdef class Reach:
    cdef readonly str domain
    cdef bint _subdomains, _secure, _includes_it
    cdef object _origin

    cpdef bint includes(self, object origin) except -1

cdef class Cookie:
    cdef public bytes name, path, pair
    cdef public Reach reach
    cdef readonly long serial
    cdef public double expires

cdef class CookieJar:
    cdef list _cookies
    cdef double _first_expiry
    cdef long _serial

    @cython.locals(cookie=Cookie, pairs=list)
    cpdef bytes header(self, object origin, bytes target)
    @cython.locals(cookie=Cookie, found=Cookie)
    cpdef bytes value_of(self, bytes name)
    @cython.locals(line=bytes, end=Py_ssize_t, equals=Py_ssize_t, name=bytes, cookie=Cookie)
    cpdef keep(self, object origin, bytes target, list set_cookie_values)
    @cython.locals(cookie=Cookie, position=Py_ssize_t)
    cdef Cookie _place_of(self, bytes name, Reach reach, bytes path)
    cdef _drop_expired(self)

@cython.locals(size=Py_ssize_t)
cdef bint _is_under(bytes target, bytes path) except -1
