cimport cython

from signallab.runtime cimport octets
from workers.protocols.http.emulator.routes cimport RouteEntry, Prefix, Router

cdef class EmulatedApi:
    cdef readonly list resources, rules
    cdef readonly bint has_cors
    cdef Router _router
    cdef object _fallback
    cdef dict _by_text

    cpdef respond(self, request)
    @cython.locals(
        known=tuple, target=bytes, path=str, given=list, prefix=Prefix, candidates=list,
        entry=RouteEntry, params=dict, at=Py_ssize_t, query=Py_ssize_t,
    )
    cdef _routed(self, request)
